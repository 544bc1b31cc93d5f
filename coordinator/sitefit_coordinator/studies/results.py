"""A study's results, derived from its releases when first read, and its archive."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from threading import Lock

from cachetools import LRUCache, cached

from sitefit.archive import Archive, installed_versions
from sitefit.models.description import Description, describe
from sitefit.models.model import Model
from sitefit.reporting.study import StudyReport
from sitefit.rest.registry import PublishedModel
from sitefit.results.export import to_csv, to_json
from sitefit.results.schema import Results
from sitefit.results.study import study_results
from sitefit_coordinator.refusals import Conflict, NotFound, Refusal
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import StudyRow
from sitefit_coordinator.studies import baselines, record, registry

# Counted as JSON, since one study can be a hundred times the size of another.
CACHED_BYTES = 32 << 20


@dataclass(frozen=True)
class CachedResults:
    results: Results
    json: bytes

    @cached_property
    def csv(self) -> bytes:
        return to_csv(self.results).encode()

    def weight(self) -> int:
        """The largest results are the slowest to derive, so none is too large to keep."""
        return min(len(self.json), CACHED_BYTES)


# Keyed by edition, so that no entry goes stale whichever replica made a change.
@cached(LRUCache(CACHED_BYTES, CachedResults.weight), lambda _, row, plan=None: (row.edition, plan), Lock())
def derived(tx: Transaction, row: StudyRow, plan: int | None = None) -> CachedResults:
    """The results under one of the study's plans: by default, its latest."""
    study = record.describe(tx, row)
    plan = plan or len(study.plans)
    if plan > len(study.plans):
        raise NotFound(f'The study "{study.name}" has no plan {plan}. Its latest is {len(study.plans)}.')
    pinned = study.plans[plan - 1].pinned
    releases = record.standing_releases(tx, study, plan)
    features = {model.reference: registry.find(tx, model.reference).features for model in pinned.models}
    validations = baselines.standing(tx, row, study.standing(plan))
    results = study_results(pinned, releases, study.sites_under(plan), features, validations)
    return CachedResults(results, to_json(results))


def release(tx: Transaction, study: StudyRow, digest: str) -> bytes:
    """The bytes of one release, superseded or not, as the site sent them."""
    revisions = record.describe(tx, study).revisions
    holding = [each for each in revisions if digest in each.served]
    if content := record.release_bytes(tx, holding).get(digest):
        return content
    raise NotFound(f'The study "{study.name}" has no release {digest[:12]}, or the site has withdrawn it.')


def report(tx: Transaction, study: StudyRow, plan: int | None = None) -> StudyReport:
    """All that the report needs. Make its file once the transaction has ended, since that takes seconds."""
    results, whole = derived(tx, study, plan).results, record.describe(tx, study)
    described = whole.model_copy(update={"plans": whole.plans[:plan]})
    models = [registry.find(tx, model.reference) for model in described.pinned.models]
    return StudyReport(
        study=described,
        development=record.describe(tx, study.development) if study.development else None,
        results=results,
        later_plans=whole.plans[len(described.plans) :],
        models=models,
        descriptions=_descriptions(tx, models),
        releases=record.release_bytes(tx, described.standing(len(described.plans)).values()),
        versions=installed_versions(),
    )


def _descriptions(tx: Transaction, models: Sequence[PublishedModel]) -> dict[str, Description]:
    """Every model, but for any that a site has taken back by withdrawing."""
    described = {}
    for model in models:
        with suppress(Refusal):
            digest = registry.find_offered(tx, model.reference).digest
            described[digest] = describe(Model.from_bytes(registry.file(tx, digest)))
    return described


def archive(tx: Transaction, study: StudyRow) -> bytes:
    if not study.locked_at:
        raise Conflict(
            f'The study "{study.name}" can still change. Lock it first, with `sitefit study lock`.'
        )
    stages = [record.describe(tx, each) for each in (study, study.development) if each]
    models = [model for plan in stages[0].plans for model in plan.pinned.models]
    digests = {digest for model in models for digest in (model.digest, *model.held_out.values())}
    return Archive(
        study=stages[0],
        development=stages[1] if study.development else None,
        models={digest: registry.file(tx, digest) for digest in digests},
        releases=record.release_bytes(tx, [each for stage in stages for each in stage.revisions]),
        results=derived(tx, study).json,
    ).to_bytes()
