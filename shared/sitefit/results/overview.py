"""The finding on each model in words: how well it ranks, whether its risks are right, and what to do."""

from collections import Counter
from collections.abc import Sequence

from sitefit.results.shapes import Recommendation, Result, Results, Verdict
from sitefit.stats.estimate import Estimate, Pooled
from sitefit.wording import count_of

# From three sites a prediction interval has one degree of freedom, and can put O/E anywhere from 0 to 1,000.
FEWEST_TO_PREDICT = 4

_NEITHER = "not shown to be too high or too low"
_VERDICTS: dict[Recommendation, str] = {
    "as_is": "keep it as it is",
    "rethreshold": "set a local threshold",
    "recalibrate": "recalibrate it",
    "fine_tune": "fine-tune it",
    "site_specific": "refit it",
    "no_discrimination": "do not use it",
    "too_few_events": "too few events to tell",
    "misses_target": "it misses the target, and has no threshold to move,",
}


def finding(model: str, results: Results, *, sites: int, reported: int) -> str:
    """It describes the model as published, or under the plan's first method if that was not run."""
    rows = [each for each in results.results if each.model == model and not each.development_site]
    method = "as_is" if not rows or any(each.method == "as_is" for each in rows) else rows[0].method
    pooled = next(
        (each.metrics for each in results.pooled if (each.model, each.method) == (model, method)), {}
    )
    rows = [each for each in rows if each.method == method]
    subject = model if method == "as_is" else f"{model} under {method}"
    sentences = (
        _ranking(subject, _summary("auroc", pooled, rows), rows),
        _calibration(_summary("oe_ratio", pooled, rows)),
        _miscalibrated_sites([each.metrics["oe_ratio"] for each in rows]),
        _verdicts([each for each in results.verdicts if each.model == model]),
        f"{sites - reported} of {count_of(sites, 'site')} sent no result." if reported < sites else "",
    )
    return " ".join(filter(None, sentences))


def _summary(key: str, pooled: dict[str, Pooled], rows: Sequence[Result]) -> Estimate | None:
    """The pooled figure or, failing that, the only site's."""
    if key in pooled and pooled[key].value is not None:
        return pooled[key]
    known = [each.metrics[key] for each in rows if each.metrics[key].value is not None]
    return known[0] if len(known) == 1 and not known[0].by_construction else None


def _ranking(subject: str, auroc: Estimate | None, rows: Sequence[Result]) -> str:
    if auroc is None:
        return f"No external site has released enough to show how well {subject} ranks patients."
    if not isinstance(auroc, Pooled):
        site = next(each.site for each in rows if each.metrics["auroc"] is auroc)
        return f"At {site}, {subject} ranks patients with an AUROC of {_quoted(auroc)}."
    expected = _expected(auroc)
    expect = f"; {expected or 'that is too few sites to say what a new hospital can expect'}"
    of = f" of {auroc.sites + auroc.sites_missing}" if auroc.sites_missing else ""
    where = f"Across {auroc.sites}{of} external sites"
    return f"{where}, {subject} ranks patients with an AUROC of {_quoted(auroc)}{expect}."


def _calibration(ratio: Estimate | None) -> str:
    if ratio is None or ratio.low is None or ratio.high is None:
        return ""
    side = "too low" if ratio.low > 1 else "too high" if ratio.high < 1 else _NEITHER
    expected = _expected(ratio) if isinstance(ratio, Pooled) and ratio.tau2 else ""
    spread = f", and {expected}" if expected else ""
    return f"On average its risks are {side}: O/E is {_quoted(ratio)}{spread}."


def _expected(pooled: Pooled) -> str:
    if pooled.sites < FEWEST_TO_PREDICT or pooled.prediction_low is None or pooled.prediction_high is None:
        return ""
    return f"a new hospital can expect {pooled.prediction_low:.2f} to {pooled.prediction_high:.2f}"


def _miscalibrated_sites(ratios: Sequence[Estimate]) -> str:
    """An average near 1 can hide sites that err in opposite directions."""
    limits = [(each.low, each.high) for each in ratios if each.low and each.high and not each.by_construction]
    sides = {"too high": sum(high < 1 for _, high in limits), "too low": sum(low > 1 for low, _ in limits)}
    said = [f"{side} at {count_of(sites, 'site')}" for side, sites in sides.items() if sites]
    return f"Site by site, they are {' and '.join(said)}." if said and len(limits) > 1 else ""


def _verdicts(verdicts: Sequence[Verdict]) -> str:
    choices = Counter(each.recommendation for each in verdicts)
    said = [
        f"{words} at {count_of(choices[choice], 'site')}"
        for choice, words in _VERDICTS.items()
        if choices[choice]
    ]
    return f"Verdicts: {'; '.join(said)}." if said else ""


def _quoted(estimate: Estimate) -> str:
    limits = "" if estimate.low is None else f" (95% CI {estimate.low:.2f} to {estimate.high:.2f})"
    return f"{estimate.value:.2f}{limits}"
