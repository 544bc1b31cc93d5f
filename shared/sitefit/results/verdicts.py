"""A verdict in words: the advice, why, what it gains and costs, and what could change it.

Only the row's own figures are quoted, so a local run and a study read alike.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from sitefit.domain.estimate import Estimate
from sitefit.domain.grouping import grouped_by
from sitefit.domain.method import METHODS, Method, MethodKey
from sitefit.domain.metric import METRICS
from sitefit.protocol.findings import Evidence
from sitefit.protocol.plan import Analysis
from sitefit.protocol.release import FLOOR
from sitefit.results.schema import Comparison, Performance, Recommendation, Verdict
from sitefit.wording import listed

_ADVICE: dict[Recommendation, str] = {
    **{key: method.advice for key, method in METHODS.items()},
    "no_discrimination": "Do not use the model here",
    "no_benefit": "Do not act on the model here",
    "missing_inputs": "Supply the missing inputs first",
    "rests_on_gaps": "No change is called for, but only part of the model was tested",
    "missing_outcomes": "Account for the blank outcomes first",
    "too_few_events": "Too few events to tell",
    "ranking_unclear": "Do not rely on the model yet",
    "misses_target": "A yes/no test has no threshold to move",
}
BRIEF_ADVICE: dict[Recommendation, str] = {
    **{key: method.brief_advice for key, method in METHODS.items()},
    "no_discrimination": "do not use it",
    "no_benefit": "no benefit in acting on it",
    "missing_inputs": "supply its missing inputs",
    "rests_on_gaps": "only partly tested, for want of inputs,",
    "missing_outcomes": "account for the blank outcomes",
    "too_few_events": "too few events to tell",
    "ranking_unclear": "its ranking is borderline",
    "misses_target": "it misses the target, and has no threshold to move,",
}
_OF_COEFFICIENTS = ("coefficients_differ", "fine_tuning_gains")
_OF_CALIBRATION = ("intercept_differs", "slope_differs")
# A model that is kept with none of these gives no risks, and was held to no target.
_JUDGED = ("calibration_holds", "calibration_tolerable", "threshold_holds", "threshold_misses")
_SIMPLER: dict[MethodKey, str] = {"recalibrate": "recalibration", "as_is": "the model as it is"}
_MOST_NAMED = 3
# A feature that is missing less often than this is left to the cohort table.
_PERCENT_WORTH_SAYING = 5
# The share of its net benefit that a model may lose to a new threshold without a word.
_FALL_WORTH_SAYING = 0.1


def nothing_ran(rows: Sequence[Performance]) -> bool:
    """Whether no method has figures, for reasons that more events would not mend."""
    return all(row.no_figures not in (None, "under_floor", "too_few_events") for row in rows)


def worded_verdicts(
    verdicts: Iterable[Verdict],
    rows: Sequence[Performance],
    comparisons: Sequence[Comparison],
    analysis: Analysis,
) -> tuple[Verdict, ...]:
    """Each verdict that rests on a row, in words that quote the site's figures."""
    own = grouped_by(rows, lambda row: (row.site, row.model))
    within = (pair for pair in comparisons if pair.against_model == pair.model)
    pairs = grouped_by(within, lambda pair: (pair.site, pair.model))
    return tuple(
        _worded(each, own[each.site, each.model], pairs[each.site, each.model], analysis)
        for each in verdicts
        if not nothing_ran(own[each.site, each.model])
    )


def _worded(
    verdict: Verdict, rows: Sequence[Performance], pairs: Sequence[Comparison], analysis: Analysis
) -> Verdict:
    by_method = {row.method: row for row in rows}
    as_is = by_method.get("as_is")
    method = next((each for key, each in METHODS.items() if key == verdict.choice), None)
    metrics = as_is.metrics if as_is else {}
    advice = _ADVICE[verdict.recommendation]
    link = ", and " if verdict.recommendation == "misses_target" else ": "
    why = _why(verdict, rows, metrics, analysis, trains=bool(method and method.trains))
    more = [*_causes(verdict, rows)]
    if verdict.choice == "as_is" and analysis.keep_threshold and set(verdict.evidence).isdisjoint(_JUDGED):
        more.append(_unjudged_errors(metrics))
    if method and method.adapts and method.key in by_method:
        more += (_gain(method, pairs), _cost(as_is, by_method[method.key]))
    elif method and method.adapts:
        more.append(f"These results do not show what that gains: test it with the method {method.key}")
    if verdict.runner_up:
        more.append(f"This is a close call with “{BRIEF_ADVICE[verdict.runner_up]}”")
    said = ". ".join(filter(None, (why, *more)))
    link = link if why else ". " if said else ""
    return replace(verdict, advice=advice, reason=said, sentence=f"{advice}{link}{said}.")


def _why(
    verdict: Verdict,
    rows: Sequence[Performance],
    metrics: Mapping[str, Estimate],
    analysis: Analysis,
    *,
    trains: bool,
) -> str:
    overruled = [] if trains else [each for each in verdict.evidence if each in _OF_COEFFICIENTS]
    apart = [*overruled] if verdict.choice == "missing_outcomes" else [*overruled, "outcome_often_blank"]
    reasons = listed([_reason(each, metrics) for each in verdict.evidence if each not in apart])
    if verdict.choice == "too_few_events" and verdict.events_needed:
        return "; so far, ".join(filter(None, (_shortfall(verdict, rows), reasons)))
    if verdict.choice == "as_is" and not verdict.evidence:
        target = "" if analysis.keep_threshold else ", and is not reported to miss the target"
        return f"it tells patients apart{target}{_quoted(metrics, 'sensitivity', 'specificity')}"
    if verdict.choice == "no_discrimination":
        return _no_discrimination(metrics, by_episode=bool(analysis.episodes))
    if verdict.choice == "missing_inputs":
        return f"it cannot be judged while {_missing(verdict, verdict.missing_inputs)}"
    if verdict.choice == "no_benefit":
        if reasons:
            return f"{reasons}. To try another threshold, state a target or clinical thresholds"
        return "at no clinical threshold does it add enough net benefit to flagging everyone or no one"
    but = (f"{_reason(each, metrics)}, but new ones are not shown to gain enough" for each in overruled)
    return "; ".join(filter(None, (reasons, *but)))


def _unjudged_errors(metrics: Mapping[str, Estimate]) -> str:
    """With no target, to keep a test or a score is not to say that it finds enough."""
    missed, false = (_whole(metrics.get(key), 1) for key in ("missed_per_1000", "false_alarms_per_1000"))
    errors = f"Per 1,000 patients, it misses {missed} cases and raises {false} false alarms. "
    return (
        f"{errors if missed and false else ''}No target is stated, so whether it misses too many is "
        "not judged: to ask that, state a target sensitivity"
    )


def _causes(verdict: Verdict, rows: Sequence[Performance]) -> Iterator[str]:
    """What, apart from the model, lies behind the figures."""
    if "outcome_often_blank" in verdict.evidence and verdict.choice != "missing_outcomes":
        yield f"Note that {_reason('outcome_often_blank', {})}"
    percent = verdict.missing_percent
    often = [name for name in percent if percent[name] >= _PERCENT_WORTH_SAYING]
    if verdict.missing_inputs and verdict.choice != "missing_inputs":
        yield (
            f"Much of its input is absent: {_missing(verdict, verdict.missing_inputs)}. Supply what is "
            "missing and evaluate it again, since its figures may then change"
        )
    elif often and not verdict.missing_inputs:
        yield f"In these figures {_missing(verdict, sorted(often, key=lambda name: -percent[name]))}"
    is_faulted = any(each in (*_OF_CALIBRATION, *_OF_COEFFICIENTS) for each in verdict.evidence)
    if is_faulted and verdict.choice != "as_is" and any(row.scaled_locally for row in rows):
        yield (
            "Local scaling is a likely cause: it gives every site the development case mix, so expect such "
            "a model to need recalibration"
        )


def _missing(verdict: Verdict, names: Sequence[str]) -> str:
    percent = verdict.missing_percent
    named = [
        verdict.labels.get(name, name) + (f" ({percent[name]:.0f}%)" if name in percent else "")
        for name in names
    ]
    if len(names) > _MOST_NAMED + 1:
        named[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} other features"]
    return f"{listed(named)} {'is' if len(names) == 1 else 'are'} missing"


def _gain(method: Method, pairs: Sequence[Comparison]) -> str:
    """Over the next simpler risks that the results have. New coefficients must beat recalibration."""
    found = {(each.method, each.against_method): each.differences for each in pairs}
    for each in pairs:
        found[each.against_method, each.method] = {
            key: one.negated() for key, one in each.differences.items()
        }
    simpler = next((key for key in _SIMPLER if (method.key, key) in found), None)
    if simpler is None:
        return ""
    differences = found[method.key, simpler]
    changes = [
        f"{name} by {differences[key].text(places, sign='+')}"
        for key, name, places in (("auroc", "AUROC", 3), ("brier", "the Brier score", 4))
        if key in differences and (key == "brier" or method.trains)
    ]
    said = f"Against {_SIMPLER[simpler]}, on unseen patients, this changes {listed(changes)}"
    return f"{said}, where lower is better" if "brier" in differences else said if changes else ""


def _cost(before: Performance | None, after: Performance) -> str:
    """Flags and missed cases, and net benefit at the rate of exchange that the model's own threshold sets."""
    if before is None:
        return ""
    changes = []
    for key, name, scale in (("flag_rate", "flags", 1000), ("missed_per_1000", "missed cases", 1)):
        old, new = (_whole(row.metrics.get(key), scale) for row in (before, after))
        if old and new:
            # Two figures in one range may still differ.
            alike = f"are within {old} either way" if "–" in old else f"stay at {old}"
            changes.append(f"{name} {alike}" if old == new else f"{name} go from {old} to {new}")
    said = f"Per 1,000 patients, {listed(changes)}" if changes else ""
    threshold = before.threshold or 0
    has_risks = before.metrics.get("brier", Estimate(None)).value is not None
    old_net, new_net = (_net_benefit(row, threshold) for row in (before, after))
    if said and has_risks and after.threshold != threshold and old_net is not None and new_net is not None:
        said += (
            f", with a new threshold set for the target. Weighing errors as the old threshold of "
            f"{threshold:.2g} does, net benefit goes from {old_net:z.3f} to {new_net:z.3f}"
        )
        if old_net - new_net > _FALL_WORTH_SAYING * abs(old_net):
            said += ", so check that the target is worth that cost"
    return said


def _whole(estimate: Estimate | None, scale: int) -> str:
    """A figure that rests on a hidden count is given as its range."""
    if estimate and estimate.value is not None:
        return f"{scale * estimate.value:.0f}"
    if estimate and estimate.low is not None and estimate.high is not None:
        return f"{scale * estimate.low:.0f}–{scale * estimate.high:.0f}"
    return ""


def _net_benefit(row: Performance, threshold: float) -> float | None:
    flagged, false = (
        row.metrics.get(key, Estimate(None)).value for key in ("flag_rate", "false_alarms_per_1000")
    )
    if flagged is None or false is None or not 0 < threshold < 1:
        return None
    return flagged - false / 1000 / (1 - threshold)


def _shortfall(verdict: Verdict, rows: Sequence[Performance]) -> str:
    """A clear fault can be shown from the floor up. Only to keep or to drop a model takes `events_needed`."""
    if any(row.no_figures == "under_floor" for row in rows):
        return f"the site is under its floor, by default {FLOOR} scored patients of each outcome"
    classes = next((row.classes for row in rows if not row.no_figures), rows[0].classes)
    has, about = "", "about " if verdict.site else ""
    if classes:
        has = f"{about}{classes[0]:,} patients with the outcome and {classes[1]:,} without were scored, and "
    if classes and min(classes) < FLOOR:
        return f"{has}no verdict is given on fewer than {FLOOR} of each"
    return f"{has}advice to keep or drop the model needs {verdict.events_needed} of each"


def _reason(evidence: Evidence, metrics: Mapping[str, Estimate]) -> str:
    rates = _quoted(metrics, "sensitivity", "specificity")
    calibration = _quoted(metrics, "oe_ratio", "calibration_slope")
    return {
        "calibration_holds": _calibration_holds(metrics),
        "calibration_tolerable": f"the error shown in its risks is too small to matter{calibration}",
        # The test is of the intercept, whose interval can exclude 0 where the wider one of O/E includes 1.
        "intercept_differs": _fault(
            metrics,
            ("oe_ratio", "calibration_intercept"),
            "too high on average",
            "too low on average",
            "level",
        ),
        "slope_differs": _fault(metrics, ("calibration_slope",), "too extreme", "too alike", "spread"),
        "coefficients_differ": "its coefficients differ from those that fit these patients (p < 0.05)",
        "fine_tuning_gains": "fine-tuned weights have a lower log loss than recalibration (p < 0.05)",
        "ranking_unclear": f"it is not shown to rank well enough to be of use{_quoted(metrics, 'auroc')}",
        "benefit_shown": "it has a net benefit over flagging everyone or no one",
        "benefit_unclear": "its net benefit over flagging everyone or no one is not shown",
        "flags_uninformative": f"its threshold hardly tells patients apart{rates}",
        "outcome_often_blank": "the outcome is blank for over a tenth of the rows. This may be censoring, "
        "which biases every figure: if so, give each patient's time and status, and a horizon",
        "threshold_holds": f"its threshold is not shown to miss the target by enough to matter{rates}",
        "threshold_misses": f"its threshold cannot be relied on to meet the target{rates}",
    }[evidence]


def _calibration_holds(metrics: Mapping[str, Estimate]) -> str:
    """The closed test allows for every update at once, so it can keep risks that one interval doubts."""
    keys = "oe_ratio", "calibration_slope"
    if any(_side(metrics, key) for key in keys):
        return f"its calibration needs watching but passes the overall test{_quoted(metrics, *keys)}"
    return f"the data show no need to update its risks{_quoted(metrics, *keys)}"


def _fault(metrics: Mapping[str, Estimate], keys: Sequence[str], under: str, over: str, aspect: str) -> str:
    """Quote the first figure whose interval shows the fault. The closed test can reject without one."""
    for key in keys:
        if side := _side(metrics, key):
            return f"its risks are {under if side < 0 else over}{_quoted(metrics, key)}"
    found = f"the overall test rejects the {aspect} of its risks"
    quoted = _quoted(metrics, keys[0])
    return f"{found}, which one figure alone does not show{quoted}" if quoted else found


def _no_discrimination(metrics: Mapping[str, Estimate], *, by_episode: bool) -> str:
    side, auroc = _side(metrics, "auroc"), _quoted(metrics, "auroc")
    if side < 0 and by_episode:
        return (
            f"it ranks episodes backwards{auroc}. Even a sound score can do that where events come early, "
            "since a longer episode has more chances of a high score, so read its lead time too"
        )
    if side < 0:
        return f"it ranks patients backwards{auroc}, so check how the outcome is coded"
    if side > 0:  # shown to be under the tolerance, or lifted clear of chance by rounding
        return f"it ranks patients too little better than chance{auroc}"
    return f"it is not shown to rank patients better than chance{auroc}"


def _side(metrics: Mapping[str, Estimate], key: str) -> int:
    """−1 if the whole interval is under the metric's neutral value, 1 if it is over, and otherwise 0."""
    estimate = metrics.get(key)
    if estimate is None or estimate.low is None or estimate.high is None:
        return 0
    metric = METRICS[key]
    neutral = (metric.useless if metric.target is None else metric.target) or 0
    return (estimate.low > neutral) - (estimate.high < neutral)


def _quoted(metrics: Mapping[str, Estimate], *keys: str) -> str:
    figures = []
    for key in filter(metrics.__contains__, keys):
        metric, (value, low, high) = METRICS[key], metrics[key].quoted()
        name = metric.short or (metric.label if metric.label.isupper() else metric.label.lower())
        if value or low:
            figures.append(f"{name} {', '.join(filter(None, (value, low and f'{low} to {high}')))}")
    return f" ({'; '.join(figures)})" if figures else ""
