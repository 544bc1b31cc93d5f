"""The models' pages: publishing one, and reading its card, lineage and results."""

from collections.abc import Sequence

from fastapi import Response

from sitefit.domain.schema import ModelReference
from sitefit.models import catalogue
from sitefit.models.container import MAX_MODEL_BYTES
from sitefit.models.description import describe
from sitefit.models.model import Model
from sitefit.reporting.model_card import model_card
from sitefit.reporting.simulated import Simulated
from sitefit.rest.registry import PublishedModel
from sitefit.rest.study import StudySummary
from sitefit.web import download
from sitefit_coordinator.api.guard import MAX_BODY_BYTES
from sitefit_coordinator.api.routing import BYTES
from sitefit_coordinator.dashboard import staleness
from sitefit_coordinator.dashboard.page_request import PageRequest, ThisRequest
from sitefit_coordinator.dashboard.routing import PageRouter
from sitefit_coordinator.identity.access import Rule, find_study
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.studies import record, registry, results

pages = PageRouter("/models")

# Each study shown has its results derived, so a page holds few.
STUDIES_SHOWN = 5


@pages.get("", Rule.PERSON)
def models_page(request: ThisRequest) -> Response:
    entries = catalogue.entries()
    with request.database.read() as tx:
        return request.page(
            "models.html",
            models=registry.listing(tx, request.page_size, request.offset),
            catalogue=[(entry, registry.with_digest(tx, entry.digest)) for entry in entries],
        )


@pages.post(
    "", Rule.LEAD, again=models_page, limit=MAX_MODEL_BYTES + MAX_BODY_BYTES, rests_on=staleness.nothing
)
def publish(request: ThisRequest) -> Response:
    name = request.typed("catalogue")
    model = catalogue.model(name) if name else _uploaded(request)
    with request.database.write() as tx:
        published = registry.publish(tx, request.caller.actor, model)
    return request.redirect(f"/models/{published.reference}", done="published")


@pages.get("/{model}", Rule.PERSON)
def model_page(request: ThisRequest, model: ModelReference) -> Response:
    with request.database.read() as tx:
        published = registry.find_offered(tx, model)
        description = describe(Model.from_bytes(registry.file(tx, published.digest), source=model))
        studies = record.listing(tx, request.caller, STUDIES_SHOWN, request.offset, published.digest)
        return request.page(
            "model.html",
            model=published,
            card=model_card(description),
            parents={digest: registry.with_digest(tx, digest) for digest in published.card.lineage},
            latest=registry.latest_version(tx, published.name),
            studies=studies,
            studies_shown=STUDIES_SHOWN,
            findings=_findings(tx, request, published, studies.items),
        )


@pages.get("/{model}/file", Rule.PERSON)
def model_file(request: ThisRequest, model: ModelReference) -> Response:
    with request.database.read() as tx:
        published = registry.find_offered(tx, model)
        return download(registry.file(tx, published.digest), BYTES, f"{published.reference}.sitefit")


def _uploaded(request: PageRequest) -> Model:
    upload = request.upload("choose a file.")
    return Model.from_bytes(upload.file.read(), source=str(upload.filename))


def _findings(
    tx: Transaction, request: PageRequest, model: PublishedModel, studies: Sequence[StudySummary]
) -> dict[str, tuple[str, Simulated]]:
    """By study: what it found of the model, and whether on simulated data."""
    rows = (find_study(tx, request.caller, each.name) for each in studies)
    found = {row.name: results.derived(tx, row).results for row in rows}
    return {
        name: (each.findings.get(model.reference, ""), each.simulated_at()) for name, each in found.items()
    }
