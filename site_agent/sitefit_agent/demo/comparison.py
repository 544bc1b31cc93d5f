"""What the demo prints: the methods compared at each site, the findings, and what each site should do."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from statistics import fmean

from sitefit.domain.estimate import Estimate, coarsest
from sitefit.domain.method import METHODS, MethodKey
from sitefit.domain.metric import METRICS, metric_keys
from sitefit.reporting.answer import conclusions
from sitefit.reporting.cells import VERDICTS, figure_of, table
from sitefit.reporting.document import Bullets, Document, Table
from sitefit.results.schema import Performance, Results

_READING = (
    "AUROC is how well patients are ranked: 0.5 is chance, and 1 is perfect. O/E is observed over expected "
    "events: above 1 the risks are too low, and under 1 too high. Thresholds aim at a sensitivity of 0.85."
)


def comparison(results: Results) -> Document:
    models = list(dict.fromkeys(row.model for row in results.results))
    findings, verdicts = conclusions(results)
    if len(models) == 1:
        tables = _methods(f"{models[0]} at each site, with 95% intervals", results.results)
    else:
        title = "Each method at each hospital: the mean over the models from the other hospitals"
        tables = _methods(title, results.results)
        findings = replace(findings, blocks=(Bullets(tuple(map(str, findings.blocks))),))
        verdicts = replace(verdicts, blocks=(_verdicts(results, models),))
    return Document(
        opening=(*results.warnings, *tables), sections=(findings, verdicts), simulated=results.simulated
    )


def _methods(title: str, results: Sequence[Performance]) -> tuple[Table, Bullets]:
    """A site too small for any figure has no rows, and a line that says why."""
    sites: dict[str | None, dict[MethodKey, list[Performance]]] = defaultdict(lambda: defaultdict(list))
    for row in results:
        if row.metrics["auroc"].value is not None and not row.development_site:
            sites[row.site][row.method].append(row)
    rows = (
        {"Site, and events": beside, "Method": METHODS[same[0].method].label}
        | {METRICS[key].label: _cell(same, key) for key in metric_keys("headline")}
        for site, methods in sites.items()
        for beside, same in zip(_margin(site, methods), methods.values(), strict=False)
    )
    silent = (row for row in results if row.site not in sites and not row.development_site)
    reasons = dict.fromkeys(f"{row.site} has no figures: {row.metrics['auroc'].reason}." for row in silent)
    return table(title, rows, _READING), Bullets(tuple(reasons))


def _margin(site: str | None, methods: Mapping[MethodKey, Sequence[Performance]]) -> Iterator[str]:
    """A site's name, with its events on the row below, so that the table fits in 80 columns."""
    first = next(iter(methods.values()))[0]
    events = f"{first.events:,} of {first.n:,}"
    yield from [str(site), events] if len(methods) > 1 else [f"{site}, {events}"]
    yield from repeat("")


def _cell(results: Sequence[Performance], key: str) -> str:
    """One model's estimate, or the mean of several. If one is known only as a range, so is the mean."""
    first, *others = estimates = [row.metrics[key] for row in results]
    if not others:
        return figure_of(first, 2)
    value = _mean([each.value for each in estimates])
    low = _mean([each.low if each.value is None else each.value for each in estimates])
    high = _mean([each.high if each.value is None else each.value for each in estimates])
    mean = (
        Estimate(None, low, high) if value is None else Estimate(value, by_construction=first.by_construction)
    )
    return figure_of(replace(mean, decimals=coarsest(estimates)), METRICS[key].decimals)


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None


def _verdicts(results: Results, models: Sequence[str]) -> Table:
    advice = {(each.site, each.model): VERDICTS[each.recommendation][0] for each in results.verdicts}
    sites = dict.fromkeys(row.site for row in results.results)
    rows = tuple((str(site), *(advice.get((site, each), "(its own)") for each in models)) for site in sites)
    # Only the simulated hospitals develop several, each named like demo-simulated-east@1.
    makers = (f"From {each.partition('@')[0].rpartition('-')[2]}" for each in models)
    return Table("What each hospital should do with each model", ("Site", *makers), rows)
