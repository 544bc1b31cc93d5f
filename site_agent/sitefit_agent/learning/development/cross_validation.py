"""Validation on rows that were held out: a random split, repeated k-fold, and each cluster in turn.

These are boxes 3 and 4 of Collins et al. 2024.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.codes import Code
from sitefit.domain.estimate import Estimate, Pooled
from sitefit.domain.metric import metric_keys
from sitefit.errors import BadInput
from sitefit.results.development import Cluster, Refits
from sitefit.stats.inputs import Flags
from sitefit.stats.logistic import expit
from sitefit.stats.pooling import pool_metric
from sitefit.stats.summary import metrics
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.development.pipeline import Failure, Fitted, Pipeline
from sitefit_agent.learning.development.refits import Fates, Repeater, Validated, corrected, fates
from sitefit_agent.learning.splits import derive, folds, shares

TIMED = ("harrell_c", "hazard_slope")
SPLIT = (70, 30)
SPLIT_WEAKNESS = (
    "A random split is the weakest validation: it trains on fewer patients and tests on a few who are "
    "just like them, so its figures are imprecise and vary with the seed. Prefer the bootstrap or k-fold."
)


@dataclass(frozen=True)
class Clusters:
    """Cluster `labels`, and in `index` each row's place among them, or −1 if its cluster is unknown."""

    labels: Sequence[str]
    index: NDArray[np.intp]


def validated_keys(cohort: Cohort) -> list[str]:
    return [*metric_keys("core"), *(TIMED if cohort.outcome.follow_up else ())]


def measure(cohort: Cohort, fitted: Fitted, rows: Flags | slice = slice(None)) -> dict[str, Estimate]:
    logits = fitted.logits[rows]
    found = metrics(
        cohort.outcome.take(rows).reweighed(),
        expit(logits),
        logit=logits,
        flagged=logits >= fitted.cut,
    )
    return {key: found[key] for key in validated_keys(cohort)}


def split(repeater: Repeater) -> Validated:
    cohort = repeater.pipeline.cohort
    _need_patients(cohort, len(SPLIT), "A split")
    part = shares(cohort.patient_key, cohort.outcome.event, SPLIT, seed=derive(repeater.seed, "split"))
    [held_out], refits = _hold_out(repeater, partial(np.not_equal, part), 1)
    summary = f"Developed again on {SPLIT[0]}% of the patients, and tested on the other {part.sum():,} rows."
    return Validated(metrics=held_out, summary=summary, refits=refits, notes=(SPLIT_WEAKNESS,))


def kfold(repeater: Repeater, apparent: Mapping[str, Estimate], *, k: int, repeats: int) -> Validated:
    """Metrics are averaged over folds: joining different models' predictions would distort the AUROC."""
    cohort = repeater.pipeline.cohort
    _need_patients(cohort, k, f"{k}-fold validation")
    held_out, refits = _hold_out(repeater, partial(_fold_rows, cohort, k, repeater.seed), k * repeats)
    optimisms = {
        key: (estimate.value or 0) - np.array([each[key].value for each in held_out], dtype=float)
        for key, estimate in apparent.items()
    }
    estimates, optimism, notes = corrected(apparent, optimisms, refits)
    times = "once" if repeats == 1 else f"{repeats} times"
    summary = f"The mean over {k}-fold cross-validation of the whole pipeline, run {times}."
    return Validated(metrics=estimates, summary=summary, refits=refits, optimism=optimism, notes=notes)


def internal_external(repeater: Repeater, clusters: Clusters) -> Validated:
    """The held-out cluster lends the model nothing: no intercept, no scaler, none of its patients."""
    outcome = repeater.pipeline.cohort.outcome
    held_out, refits = _hold_out(repeater, partial(np.equal, clusters.index), len(clusters.labels))
    rows = tuple(
        Cluster(
            cluster=label,
            n=int(np.count_nonzero(clusters.index == place)),
            events=outcome.take(clusters.index == place).event_rows,
            metrics=each,
        )
        for place, (label, each) in enumerate(zip(clusters.labels, held_out, strict=True))
    )
    pooled = {
        key: pool_metric(key, [row.metrics[key] for row in rows])
        for key in validated_keys(repeater.pipeline.cohort)
    }
    pooled["ici"] = Pooled(None, reason="it has no standard error to pool by, so each cluster's stands alone")
    notes = [f"Pooling: {note}." for note in [pooled["auroc"].note] if note]
    if missing := pooled["auroc"].sites_missing:
        notes.append(
            f"{missing} of {len(rows)} clusters give no AUROC with an interval, so it is pooled without them."
        )
    if unknown := np.count_nonzero(clusters.index < 0):
        notes.append(f"{unknown:,} rows have no cluster. They help to fit every model, and are never scored.")
    summary = (
        f"Each of {len(rows)} clusters was held out in turn, and their results pooled with random effects."
    )
    return Validated(metrics=dict(pooled), summary=summary, refits=refits, clusters=rows, notes=tuple(notes))


def _need_patients(cohort: Cohort, fewest: int, what: str) -> None:
    if not cohort.outcome.has_each_class(fewest):
        raise BadInput(
            f"{what} needs {fewest} patients with the outcome and {fewest} without, and there are only "
            f"{min(cohort.outcome.class_patients)} of one kind. "
            "Use more patients, fewer folds, or the bootstrap.",
            code=Code.TOO_FEW_EVENTS,
        )


def _fold_rows(cohort: Cohort, k: int, seed: int, number: int) -> Flags:
    repeat, fold = divmod(number, k)
    return folds(cohort.patient_key, cohort.outcome.event, k, seed=derive(seed, "kfold", repeat)) == fold


def _hold_out(
    repeater: Repeater, test_rows: Callable[[int], Flags], count: int
) -> tuple[Sequence[dict[str, Estimate]], Refits]:
    work = partial(_refit_and_test, repeater.pipeline, test_rows, repeater.seed)
    batches, refits = repeater.run(work, count)
    return list(chain.from_iterable(batches)), refits


def _refit_and_test(
    pipeline: Pipeline, test_rows: Callable[[int], Flags], seed: int, numbers: range
) -> tuple[list[dict[str, Estimate]], Fates]:
    cohort, tests = pipeline.cohort, [test_rows(number) for number in numbers]
    weights = np.array([~np.isin(cohort.patient, cohort.patient[rows]) for rows in tests], dtype=float)
    fits = pipeline.fit(weights, [derive(seed, "held out", number) for number in numbers])
    return [_tested(cohort, fit, rows) for fit, rows in zip(fits, tests, strict=True)], fates(fits)


def _tested(cohort: Cohort, fit: Fitted | Failure, rows: Flags) -> dict[str, Estimate]:
    if isinstance(fit, Fitted):
        return measure(cohort, fit, rows)
    reason = f"no model could be fitted to the other rows: {fit.value}"
    return dict.fromkeys(validated_keys(cohort), Estimate(None, reason=reason))
