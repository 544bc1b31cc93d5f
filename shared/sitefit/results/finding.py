"""The finding on each model in words: how well it ranks, whether its risks are right, and what to do."""

from collections import Counter
from collections.abc import Iterator, Sequence

from sitefit.domain.estimate import Estimate, Pooled
from sitefit.domain.method import MethodKey
from sitefit.domain.metric import METRICS
from sitefit.protocol.rounding import to_figures
from sitefit.results.better_model import better_model
from sitefit.results.rows import lone_small_sites
from sitefit.results.schema import Performance, PooledBenefit, Results
from sitefit.results.sentences import NO_FIGURES, under_method
from sitefit.results.verdicts import BRIEF_ADVICE, nothing_ran
from sitefit.wording import chance, count_of, listed

_MOST_NAMED = 3
_NEITHER = "not shown to be too high or too low"


def overall_finding(results: Results, *, sites: int, reported: int) -> tuple[str, ...]:
    """The sentences that are about no one model."""
    sentences = (
        better_model(results),
        _missing_values(results),
        f"{sites - reported} of {count_of(sites, 'site')} sent no result." if reported < sites else "",
    )
    return tuple(filter(None, sentences)) if results.results else ()


def own_finding(model: str, results: Results) -> tuple[str, ...]:
    """A model's finding, less what a reader has beside it: the overall finding, and the verdicts."""
    beside = (*results.overall_finding, _verdicts(model, results))
    return tuple(each for each in results.finding_sentences.get(model, ()) if each not in beside)


def finding(model: str, results: Results) -> tuple[str, ...]:
    """Its sentences. They describe the model as it is, or under the first method that has figures.

    A pooled figure is quoted only if it `is_headline`, and always with the number of sites behind it.
    """
    every = [each for each in results.results if each.model == model]
    rows = [each for each in every if not each.development_site]
    method = (
        min(rows, key=lambda row: (row.method != "as_is", bool(row.no_figures))).method if rows else "as_is"
    )
    pooled = next((each for each in results.pooled if (each.model, each.method) == (model, method)), None)
    headlines = {key: each for key, each in pooled.metrics.items() if each.is_headline} if pooled else {}
    rows = [each for each in rows if each.method == method]
    subject = model + under_method(method)
    if results.adapted_in:
        subject = f"{model}, as adapted locally in study {results.adapted_in},"
    raised = count_of(sum(alert.model == model for alert in results.alerts), "alert")
    benefits = [each for each in results.pooled_benefits if (each.model, each.method) == (model, method)]
    sentences = (
        "These figures are for each site's latest period." if results.periods else "",
        _unmeasured(model, every) or _ranking(subject, headlines, rows),
        *_calibration(headlines.get("oe_ratio"), rows, results),
        _tolerable(rows, results),
        _alerts(headlines, rows),
        _without_inputs(model, method, results),
        _benefit(benefits),
        left_out_of_benefit(benefits, results),
        _verdicts(model, results),
        *results.overall_finding,
        f"Monitoring has raised {raised} of drift." if results.periods else "",
    )
    return tuple(filter(None, sentences))


def _unmeasured(model: str, rows: Sequence[Performance]) -> str:
    if not nothing_ran(rows):
        return ""
    reasons = dict.fromkeys(NO_FIGURES[row.no_figures] for row in rows if row.no_figures)
    return f"There are no figures for {model}, and so no verdict: {'; '.join(reasons)}."


def _ranking(subject: str, headlines: dict[str, Pooled], rows: Sequence[Performance]) -> str:
    ranks = f"{subject} ranks patients with an AUROC of"
    if pooled := headlines.get("auroc"):
        # O/E can rest on more sites than AUROC, and so say what a new hospital can expect when AUROC cannot.
        can_predict = any(each.prediction for each in headlines.values())
        expected = (
            _expected(pooled)
            if can_predict
            else "that is too few sites to say what a new hospital can expect"
        )
        return (
            "; ".join(filter(None, (f"Across {_sites(pooled)}, {ranks} {_quoted(pooled)}", expected))) + "."
        )
    known = _known("auroc", rows)
    if not known:
        return f"No external site has released enough to show how well {subject} ranks patients."
    if len(known) > 1:
        return f"{ranks} {_at_each(known)}: too few sites for an overall figure."
    [(site, auroc)] = known.items()
    return f"{f'At {site}' if site else 'In these patients'}, {ranks} {_quoted(auroc)}."


def _alerts(headlines: dict[str, Pooled], rows: Sequence[Performance]) -> str:
    """For a repeated score: pooled, or else at the only site."""
    found = rows[0].metrics if len(rows) == 1 else headlines
    rate, lead = (found.get(key, Estimate(None)) for key in ("alert_rate", "lead_time"))
    if rate.value is None:
        return ""
    words = f"it raises {rate.text(1)} alerts per 100 patient-days"
    words = f"Across {_sites(rate)}, {words}" if isinstance(rate, Pooled) else words.capitalize()
    if lead.value is None:
        return f"{words}."
    fewer = (
        f", at {_sites(lead)}"
        if isinstance(lead, Pooled) and lead.sites != headlines["alert_rate"].sites
        else ""
    )
    return f"{words}. Where it warns of an event, it typically does so {lead.text(1)} hours before{fewer}."


def _calibration(pooled: Pooled | None, rows: Sequence[Performance], results: Results) -> Iterator[str]:
    """A mean near 1 can hide sites that err in opposite ways, and a wide interval sites that agree.

    A lone small site is shown with an O/E of its own, and so counts.
    """
    known, lone = _known("oe_ratio", rows), lone_small_sites(results)
    own = (lone.get((row.site, row.model, row.method), {}) for row in rows)
    rough = [each["oe_ratio"] for each in own if "oe_ratio" in each]
    sides = Counter(_side(each) for each in (*known.values(), *rough))
    said = [f"{side} at {count_of(sides[side], 'site')}" for side in ("too high", "too low") if sides[side]]
    if pooled:
        figures = f"across {_sites(pooled)}, O/E is {_quoted(pooled)}"
        if pooled.tau2 and (expected := _expected(pooled)):
            figures += f", and {expected}"
        if said and list(sides.values()) == [len(rows)]:
            # Few sites that err by different amounts give a mean whose interval is wider than any of theirs.
            link = ", by amounts too unlike to fix their mean" * (_side(pooled) == _NEITHER)
            yield f"Its risks are {next(iter(sides))} at all {len(rows)} sites{link}: {figures}."
            return
        yield f"On average its risks are {_side(pooled)}: {figures}."
    elif len(known) == 1:
        [(site, ratio)] = known.items()
        where = f" at {site}" if site else ""
        yield f"On average its risks{where} are {_side(ratio)}: O/E is {_quoted(ratio)}."
    elif known:
        yield f"O/E is {_at_each(known)}."
    if said and sides.total() > 1:
        yield f"Site by site, O/E shows its risks to be {' and '.join(said)}."


def _tolerable(rows: Sequence[Performance], results: Results) -> str:
    """Risks that are called too high or too low beside a verdict that keeps them."""
    kept = {(each.site, each.model) for each in results.verdicts if "calibration_tolerable" in each.evidence}
    known = _known(
        "oe_ratio", [row for row in rows if row.method == "as_is" and (row.site, row.model) in kept]
    )
    sites = [site or "" for site, ratio in known.items() if _side(ratio) != _NEITHER]
    if not sites:
        return ""
    return f"That error is too small to matter{f' at {_named(sites)}' if len(rows) > 1 else ''}."


def _named(sites: Sequence[str], most: int = _MOST_NAMED) -> str:
    return listed(sites) if len(sites) <= most else count_of(len(sites), "site")


def _known(key: str, rows: Sequence[Performance]) -> dict[str | None, Estimate]:
    found = {row.site: row.metrics[key] for row in rows}
    return {site: each for site, each in found.items() if each.value is not None and not each.by_construction}


def _at_each(known: dict[str | None, Estimate]) -> str:
    return listed([f"{_quoted(each)} at {site}" for site, each in known.items()])


def _sites(pooled: Pooled) -> str:
    of = f" of {pooled.sites + pooled.sites_missing}" if pooled.sites_missing else ""
    ranges = f" ({pooled.sites_as_range} known only as a range)" if pooled.sites_as_range else ""
    return f"{pooled.sites}{of} external sites{ranges}"


def _side(ratio: Estimate) -> str:
    if ratio.low is not None and ratio.low > 1:
        return "too low"
    return "too high" if ratio.high is not None and ratio.high < 1 else _NEITHER


def _expected(pooled: Pooled) -> str:
    return f"a new hospital can expect {pooled.prediction.text()}" if pooled.prediction else ""


def _missing_values(results: Results) -> str:
    """The inputs that are most often missing, each at the site that lacks it most."""
    labels = {name: label for each in results.verdicts for name, label in each.labels.items()}
    labels |= {each.name: each.label for each in results.cohort_table if each.label}
    # A local run has a cohort table only if asked, and its verdicts always have these shares.
    shares = [(each.missing_percent or 0, each.name, each.site) for each in results.cohort_table] or [
        (percent, name, each.site)
        for each in results.verdicts
        for name, percent in each.missing_percent.items()
    ]
    worst: dict[str, str] = {}
    for percent, name, site in sorted(shares, key=lambda share: -share[0]):
        if percent:
            worst.setdefault(name, f"{to_figures(percent):g}% of patients{f' at {site}' if site else ''}")
    said = [f"{labels.get(name) or name} for {share}" for name, share in list(worst.items())[:_MOST_NAMED]]
    if len(worst) > len(said):
        return f"Values are missing for {len(worst)} inputs, most often {listed(said)}."
    at_worst = ", at worst" * (len(results.flow) > 1)
    return f"Values are missing{at_worst}: {listed(said)}." if said else ""


def _without_inputs(model: str, method: MethodKey, results: Results) -> str:
    lacking = [
        each.site for each in results.verdicts if each.model == model and each.site and each.lacks_inputs
    ]
    if not lacking:
        return ""
    figures = [
        f"{METRICS[key].label} is {_quoted(found)}"
        for each in results.pooled_with_inputs
        for key in ("auroc", "oe_ratio")
        if (each.model, each.method) == (model, method) and (found := each.metrics[key]).is_headline
    ]
    others = f"; pooled over the other sites, {listed(figures)}" if figures else ""
    return f"Too many of its inputs are missing at {_named(lacking)} for a fair test{others}."


def _benefit(benefits: Sequence[PooledBenefit]) -> str:
    said = [
        f"{chance(each.chance_of_benefit)} at a threshold of {each.threshold:g}"
        for each in benefits
        if each.chance_of_benefit is not None
    ]
    return f"The chance that a new hospital benefits is {listed(said)}." if said else ""


def left_out_of_benefit(benefits: Sequence[PooledBenefit], results: Results, most: int = _MOST_NAMED) -> str:
    """The sites that reported, but not the counts for these pooled figures. Up to `most` are named."""
    thresholds: dict[tuple[str, ...], dict[str, None]] = {}
    for pooled in benefits:
        sites = tuple(
            row.site
            for row in results.results
            if (row.model, row.method) == (pooled.model, pooled.method) and row.site
            if not row.development_site
            # A range has no value, and a figure that was withheld has no limits either.
            if all(at.net_benefit.low is None for at in row.benefits if at.threshold == pooled.threshold)
        )
        if sites and pooled.net_benefit.value is not None:
            thresholds.setdefault(sites, {})[f"{pooled.threshold:g}"] = None
    said = [f"{_named(sites, most)} at a threshold of {listed(list(at))}" for sites, at in thresholds.items()]
    if not said:
        return ""
    return (
        f"Pooled net benefit leaves out sites whose counts were withheld: {'; '.join(said)}. "
        "This can flatter the model."
    )


def _verdicts(model: str, results: Results) -> str:
    choices = Counter(each.recommendation for each in results.verdicts if each.model == model and each.site)
    said = [
        f"{words} at {count_of(choices[key], 'site')}" for key, words in BRIEF_ADVICE.items() if choices[key]
    ]
    return f"Verdicts: {'; '.join(said)}." if said else ""


def _quoted(estimate: Estimate) -> str:
    value, low, high = estimate.quoted()
    return f"{value} (95% CI {low} to {high})" if low else value
