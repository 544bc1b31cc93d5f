"""A locked study as one zip file, from which its results can be rebuilt with no coordinator."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

from sitefit.domain.schema import Closed, Digest, Label, digest_of
from sitefit.errors import BadInput
from sitefit.files import read_bytes
from sitefit.models.model import Model
from sitefit.rest.study import Study
from sitefit.results.assemble import RULES_VERSION
from sitefit.results.export import PLACE_COLUMNS, from_json, tidy_rows, to_json
from sitefit.results.schema import Performance, Results
from sitefit.results.study import study_results
from sitefit.zips import DAMAGE, check_expansion, read_entry

FORMAT = 1
MAX_ARCHIVE_BYTES = 1 << 30
EARLIER_RULES = (
    "An earlier version of sitefit locked this study. Its results are derived again here from the same "
    "releases, so wording, and pooled figures with a hidden count, may differ from the archive's."
)


class ArchiveIndex(Closed):
    """An archive's list of contents.

    `looks` counts each site's releases, in both stages. `files` has the digest of every other file.
    """

    format: int
    versions: dict[Label, Label]
    looks: dict[Label, int]
    files: dict[str, Digest]


def installed_versions() -> dict[str, str]:
    return {package: version(package) for package in ("sitefit", "numpy", "scipy")}


@dataclass(frozen=True, kw_only=True)
class Archive:
    """A locked study with its models and releases.

    `models` and `releases` are by digest. `results` is the JSON that the coordinator derived.
    """

    study: Study
    development: Study | None
    models: Mapping[str, bytes]
    releases: Mapping[str, bytes]
    results: bytes
    versions: dict[str, str] = field(default_factory=installed_versions)

    @property
    def looks(self) -> dict[str, int]:
        """How often each site's data were looked at, in developing the models and in evaluating them."""
        first, second = self.development.looks if self.development else {}, self.study.looks
        return {site: first.get(site, 0) + second.get(site, 0) for site in second | first}

    def rebuild(self) -> Results:
        """Derive the results again, from the plan, the models and the releases alone."""
        # A monitored study's baselines were released in another study, whose archive vouches for them.
        results = self._derived(len(self.study.plans), self._stored.validations)
        is_earlier = self._stored.rules_version < RULES_VERSION
        return replace(results, warnings=(EARLIER_RULES, *results.warnings)) if is_earlier else results

    def earlier_results(self, plan: int) -> Results:
        """Only the last plan's results are stored, so an earlier one's are derived."""
        if not 0 < plan <= len(self.study.plans):
            raise BadInput(f"The archive has no plan {plan}. Its latest is {len(self.study.plans)}.")
        if (asked := self.study.plans[plan - 1].pinned.plan).monitoring and asked.adapted_in:
            raise BadInput(
                f"Plan {plan} measures drift from {asked.adapted_in}, and an archive keeps only its last "
                "plan's baselines. Give the study's name instead, so that the coordinator is asked."
            )
        return self._derived(plan, ())

    def _derived(self, plan: int, validations: Sequence[Performance]) -> Results:
        pinned = self.study.plans[plan - 1].pinned
        features = {
            each.reference: Model.from_bytes(self.models[each.digest]).features for each in pinned.models
        }
        releases = self.study.releases(plan, self.releases)
        return study_results(pinned, releases, self.study.sites_under(plan), features, validations)

    def locked_results(self) -> Results:
        """The results as they were locked, unless the rules that derived them have since been corrected."""
        return self._stored if self._stored.rules_version >= RULES_VERSION else self.rebuild()

    def agrees_with(self, results: Results) -> bool:
        """Whether these are the stored results. The last digits may differ between processors."""
        if self._stored.rules_version < RULES_VERSION:
            return _keeps_figures(results, self._stored)
        return _to_nine_figures(to_json(results)) == _to_nine_figures(to_json(self._stored))

    @cached_property
    def _stored(self) -> Results:
        """Fields that were added since they were stored take their defaults."""
        return from_json(self.results)

    def to_bytes(self) -> bytes:
        """The same bytes each time: the entries are sorted, and carry no time."""
        files = {
            "study.json": _readable(self.study),
            **({"development.json": _readable(self.development)} if self.development else {}),
            "results.json": self.results,
            **{f"models/{digest}": content for digest, content in self.models.items()},
            **{f"releases/{digest}.json": content for digest, content in self.releases.items()},
        }
        digests = {name: digest_of(files[name]) for name in sorted(files)}
        index = ArchiveIndex(format=FORMAT, versions=self.versions, looks=self.looks, files=digests)
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as bundle:
            for name, content in sorted({**files, "index.json": _readable(index)}.items()):
                bundle.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return cls.from_bytes(read_bytes(path, limit=MAX_ARCHIVE_BYTES), source=str(path))

    @classmethod
    def from_bytes(cls, content: bytes, *, source: str = "The archive") -> Self:
        try:
            index, files = _unpack(content, source)
            development = files.get("development.json")
            from_json(files["results.json"])
            archive = cls(
                study=Study.model_validate_json(files["study.json"]),
                development=Study.model_validate_json(development) if development else None,
                models={digest_of(files[name]): files[name] for name in files if name.startswith("models/")},
                releases={
                    digest_of(files[name]): files[name] for name in files if name.startswith("releases/")
                },
                results=files["results.json"],
                versions=index.versions,
            )
        except BadInput:
            raise
        except DAMAGE:
            raise _damaged(source, "it cannot be read") from None
        archive._check_whole(source)
        return archive

    def _check_whole(self, source: str) -> None:
        if any(plan.digest != plan.pinned.digest for plan in self.study.plans):
            raise _damaged(source, "a plan is not the one that sites approved")
        if any(each.digest not in self.models for plan in self.study.plans for each in plan.pinned.models):
            raise _damaged(source, "a model is missing")
        if any(digest not in self.releases for each in self.study.revisions for digest in each.served):
            raise _damaged(source, "a release is missing")


def _unpack(content: bytes, source: str) -> tuple[ArchiveIndex, dict[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(content)) as bundle:
        if sum(entry.file_size for entry in bundle.infolist()) > MAX_ARCHIVE_BYTES:
            raise BadInput(f"{source} unpacks past the limit of 1 GiB. Check that it is the file you meant.")
        check_expansion(bundle, size=len(content), source=source)
        fields: Any = json.loads(read_entry(bundle, "index.json"))
        if isinstance(fields, dict) and fields.get("format", FORMAT) != FORMAT:
            raise BadInput(f"{source} has a format from a newer sitefit. Upgrade sitefit.")
        index = ArchiveIndex.model_validate(fields)
        files = {name: read_entry(bundle, name) for name in index.files}
    if altered := next(
        (name for name, digest in index.files.items() if digest_of(files[name]) != digest), None
    ):
        raise _damaged(source, f"{altered!r} has been altered")
    return index, files


def _keeps_figures(results: Results, earlier: Results) -> bool:
    """Whether each verdict and figure is as earlier rules gave it, but for those that were corrected.

    They took a hidden count as 3.5 in pooling, and let the interval of a gap run past 1.
    """
    place = itemgetter("kind", "site", "model", "method", "metric", *PLACE_COLUMNS)
    now, then = ({place(row): row for row in tidy_rows(each)} for each in (results, earlier))
    for key in now.keys() & then.keys():
        names = ("value",) if "gap" in str(now[key]["kind"]) else ("value", "low", "high")
        figures = [json.dumps([each[key][name] for name in names]).encode() for each in (now, then)]
        is_corrected = now[key]["sites_as_range"] or now[key]["sites"] != then[key]["sites"]
        if not is_corrected and _to_nine_figures(figures[0]) != _to_nine_figures(figures[1]):
            return False
    choices = [
        {(each.site, each.model, each.choice) for each in side.verdicts} for side in (results, earlier)
    ]
    return then.keys() <= now.keys() and choices[0] <= choices[1]


def _to_nine_figures(document: bytes) -> object:
    return json.loads(document, parse_float=lambda text: float(f"{round(float(text), 12):.9g}"))


def _readable(message: Closed) -> bytes:
    return message.model_dump_json(indent=2).encode()


def _damaged(source: str, fault: str) -> BadInput:
    return BadInput(
        f"{source} is not a whole study archive: {fault}. Run `sitefit study lock` again for a copy."
    )
