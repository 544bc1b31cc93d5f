"""What the API says about the models and the sites that a coordinator knows."""

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from sitefit.domain.feature import Feature, match_key
from sitefit.domain.schema import Closed, Digest, Label, ModelReference, Name, copied
from sitefit.errors import BadInput
from sitefit.models.card import Card
from sitefit.models.survival import Survival
from sitefit.rest.people import Days

if TYPE_CHECKING:
    from sitefit.models.model import Model

SiteState = Literal["invited", "active", "revoked"]


class ModelSummary(Closed):
    name: Name
    version: int
    reference: ModelReference
    digest: Digest
    kind: Label
    outcome: Label
    threshold: float
    features: tuple[Feature, ...]
    card: Card
    survival: Survival | None = None

    @staticmethod
    def of(model: "Model", version: int) -> "ModelSummary":
        reference = f"{model.name}@{version}"
        return copied(ModelSummary, model.manifest, digest=model.digest, version=version, reference=reference)


def outcome_label(name: str, models: Iterable[ModelSummary]) -> str:
    """The outcome's label, if a model of that very outcome gives one, or else its name."""
    labels = (each.card.outcome_label for each in models if match_key(each.outcome) == match_key(name))
    return next(filter(None, labels), name)


class PublishedModel(ModelSummary):
    published_by: str
    published_at: datetime


def check_publishable(model: "Model") -> None:
    if model.manifest.local_only:
        raise BadInput(
            f'"{model.name}" is an adapted model: it is local-only, because it holds values fitted to one '
            "site's patients. Publish the model that it was adapted from."
        )


class SiteSummary(Closed):
    name: Label
    state: SiteState
    online: bool
    by_file: bool = Field(description="It has no network, and works by signed files.")
    last_seen: datetime | None
    version: str | None = Field(description="The version of sitefit that its agent runs.")
    invited_until: datetime | None = Field(
        None, description="When its unused invitation expires, if it has one."
    )
    invitation_expired: bool = False


class NamedSite(Closed):
    """A request about one site. The name is in the body, not the path, as it may hold any character."""

    site: Label


class NewInvitation(NamedSite):
    days: Days | None = Field(None, description="By default 7, or 30 for a site with no network.")
    offline: bool = Field(False, description="The site has no network, and will work by signed files.")


class IssuedInvitation(NamedSite):
    invitation: str = Field(repr=False, description="What `sitefit agent join` takes. It works once.")
    expires_at: datetime
    replaces_agent: bool = Field(
        description="The site has joined before, and joining again retires that agent."
    )
