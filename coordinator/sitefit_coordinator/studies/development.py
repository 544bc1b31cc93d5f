"""Starts the evaluation stage of a plan that develops models, from what its first stage released."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit.models.card import Card
from sitefit.models.combine import combine
from sitefit.models.model import Model
from sitefit.models.survival import Survival
from sitefit.protocol.plan import Develop, PinnedModel, PinnedPlan
from sitefit.protocol.release import Developed, Release
from sitefit.protocol.task import ENDED
from sitefit.rest.pinning import pin_model
from sitefit_coordinator.identity import sites
from sitefit_coordinator.refusals import Conflict
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import SiteRow, StudyRow
from sitefit_coordinator.studies import assignment, record, registry

AUTOMATIC = "the coordinator"


def awaited_sites(tx: Transaction, study: StudyRow) -> list[SiteRow]:
    return sites.find_all(tx, json.loads(study.awaited_sites or "[]"))


def await_sites(study: StudyRow, chosen: Sequence[SiteRow]) -> None:
    study.awaited_sites = json.dumps([site.name for site in chosen])


def start_sequel_if_ready(tx: Transaction, development: StudyRow) -> None:
    study = development.sequel
    if not (study and study.awaited_sites):
        return
    if all(task.state in ENDED for task in assignment.latest_tasks(tx, development).values()):
        try:
            with tx.begin_nested():
                start(tx, AUTOMATIC, study, development, needs_a_release=True)
        except BadInput as fault:
            # The site's call must still succeed. The study waits, and `proceed` shows the lead this fault.
            tx.record(AUTOMATIC, "study.cannot_start", study.name, str(fault))


def start(
    tx: Transaction, actor: str, study: StudyRow, development: StudyRow, *, needs_a_release: bool
) -> None:
    standing = record.standing_releases(tx, record.describe(tx, development), development.plan.number)
    releases = {site: released[-1] for site, released in standing.items() if released[-1].developed}
    if needs_a_release and not releases:
        raise Conflict(f"No site has released a model. See `sitefit study status {development.name}`.")
    pinned = study.plan.pinned
    models = (*pinned.models, *_publish(tx, pinned, releases))
    study.plan.pin(pinned.model_copy(update={"models": models}))
    latest = assignment.latest_tasks(tx, development).values()
    left = [task.site for task in latest if task.code is Code.WITHDRAWN]
    chosen = [site for site in awaited_sites(tx, study) if site.state != "revoked" and site not in left]
    study.awaited_sites = None
    assignment.assign(tx, actor, study, chosen)
    tx.record(actor, "study.start", study.name, study.plan.digest)


def _publish(tx: Transaction, pinned: PinnedPlan, releases: Mapping[str, Release]) -> list[PinnedModel]:
    develop = pinned.plan.develop
    developed = {site: release.developed for site, release in releases.items() if release.developed}
    if develop is None or not developed:
        return []
    if develop.multi_site:
        return [_publish_combined(tx, pinned, develop, developed, _card(pinned, releases))]
    return [
        _publish_own(tx, pinned, develop, site, developed[site], _card(pinned, {site: releases[site]}))
        for site in developed
    ]


def _publish_own(
    tx: Transaction, pinned: PinnedPlan, develop: Develop, site: str, developed: Developed, card: Card
) -> PinnedModel:
    if developed.threshold is None:
        raise BadInput(f"The model from {site} has no threshold. Rerun that site.")
    model = Model.from_layers(
        develop.features,
        [(np.array(layer.weights), np.array(layer.biases)) for layer in developed.layers],
        name=_free_name(tx, f"{pinned.plan.name[:50]}-{_slug(site)}"),
        outcome=pinned.outcome,
        threshold=developed.threshold,
        scaling="local",
        card=card,
        survival=_survival(pinned),
    )
    published = registry.publish(tx, f"site {site}", model)
    return pin_model(published).model_copy(update={"released_by": site})


def _publish_combined(
    tx: Transaction, pinned: PinnedPlan, develop: Develop, developed: Mapping[str, Developed], card: Card
) -> PinnedModel:
    combined = combine(
        develop,
        developed,
        name=_free_name(tx, pinned.plan.name),
        outcome=pinned.outcome,
        card=card,
        target_sensitivity=pinned.plan.target_sensitivity,
        survival=_survival(pinned),
    )
    held_out = {site: registry.keep_file(tx, model) for site, model in combined.held_out.items()}
    published = registry.publish(tx, AUTOMATIC, combined.model)
    # A site that scores the fit without itself is an external validation, so it is pooled.
    inside = tuple(site for site in developed if site not in held_out)
    return pin_model(published).model_copy(update={"held_out": held_out, "developed_at": inside})


def _survival(pinned: PinnedPlan) -> Survival | None:
    horizon = pinned.horizon
    return Survival(unit=horizon.unit, horizons=(horizon.length,)) if horizon else None


def _card(pinned: PinnedPlan, releases: Mapping[str, Release]) -> Card:
    return Card(
        provenance=f"Developed for the study {pinned.plan.name}, led by {pinned.lead}.",
        statement=pinned.plan.statement,
        developed_at=tuple(releases),
        target_sensitivity=None if pinned.plan.target_specificity else pinned.plan.target_sensitivity,
        simulated=any(release.simulated for release in releases.values()),
    )


def _slug(site: str) -> str:
    letters = unicodedata.normalize("NFKD", site).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall("[a-z0-9]+", letters))[:24].rstrip("-") or "site"


def _free_name(tx: Transaction, wanted: str) -> str:
    """Never a new version of another model, which would change what that model's bare name means."""
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    return next(name for name in names if not registry.latest_version(tx, name))
