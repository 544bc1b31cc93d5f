"""What every schema shares: closed fields, names, and one canonical spelling in bytes."""

import hashlib
import json
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

# Safe as a file name and as one segment of a URL.
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}"

Name = Annotated[str, StringConstraints(pattern=rf"^{NAME_PATTERN}$")]
ModelReference = Annotated[str, StringConstraints(pattern=rf"^{NAME_PATTERN}(@[1-9][0-9]{{0,8}})?$")]
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Identifier = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
Probability = Annotated[float, Field(gt=0, lt=1)]

# People's own words. Control characters are refused because a terminal would act on them.
Label = Annotated[str, StringConstraints(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]
Prose = Annotated[str, StringConstraints(max_length=4000, pattern=r"^[^\x00-\x08\x0b-\x1f\x7f-\x9f]*$")]


Record = TypeVar("Record")


class Closed(BaseModel):
    """An immutable message that refuses unknown fields, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def canonical(self) -> bytes:
        """The message as JSON with sorted keys.

        Defaults are left out, so a field added by a later version changes no earlier digest. For the same
        reason, a released default never changes.
        """
        fields = self.model_dump(mode="json", exclude_defaults=True)
        text = json.dumps(fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
        return text.encode()


def copied(kind: type[Record], *sources: object, **given: Any) -> Record:
    """A dataclass or a message. A field that is not `given` comes from the last source that has its name."""
    fields = kind.model_fields if issubclass(kind, BaseModel) else vars(kind)["__dataclass_fields__"]
    names = fields.keys() - given.keys()
    found = {name: getattr(each, name) for each in sources for name in names if hasattr(each, name)}
    return kind(**found, **given)


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
