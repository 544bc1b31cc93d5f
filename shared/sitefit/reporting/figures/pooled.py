"""The tables of what is pooled over a study's sites."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from sitefit.domain.estimate import Pooled
from sitefit.domain.grouping import collected
from sitefit.domain.method import METHODS
from sitefit.domain.metric import METRICS, metric_keys
from sitefit.reporting.cells import (
    NOT_GIVEN,
    cells,
    changes,
    figure_of,
    is_given,
    prediction,
    site_cell,
    table,
)
from sitefit.reporting.document import Table, Withheld
from sitefit.reporting.view import View
from sitefit.results.better_model import leading_models
from sitefit.results.finding import left_out_of_benefit
from sitefit.results.schema import Comparison, PooledComparison
from sitefit.wording import capitalised, chance


def performance(view: View) -> Table:
    """A figure that a method leaves as it was is given once, under the simplest method."""
    found: dict[tuple[str, Pooled], str] = {}
    for row in view.of_method(view.results.pooled):
        for key in METRICS:
            if (each := row.metrics.get(key)) and is_given(each):
                found.setdefault((key, each), METHODS[row.method].label)
    rows = [
        ({"Method": method} if view.tabular else {})
        | {"Metric": METRICS[key].label, "Pooled": figure_of(each, METRICS[key].decimals)}
        | {"A new site": prediction(each, METRICS[key].decimals) or "–"}
        | {"τ²": "–" if each.tau2 is None else f"{each.tau2:.2g}"}
        | {"I²": "–" if each.i2 is None else f"{each.i2:.0f}%", "Sites": _sites([each])}
        for (key, each), method in found.items()
    ]
    said = ((key, (each.note or "").rstrip(".").split("; ")) for key, each in found)
    notes = collected((note, METRICS[key].label) for key, parts in said for note in parts if note)
    averaged = {METRICS[key].label for key, each in found if each.tau2 is not None}
    remarks = [
        f"{capitalised(note)}."
        if len(averaged) > 1 and averaged <= set(names)
        else f"{', '.join(names)}: {note}."
        for note, names in notes.items()
    ]
    predicts = "“A new site” is the 95% prediction interval." * any(row["A new site"] != "–" for row in rows)
    note = " ".join(["τ² is on the scale of analysis.", *filter(None, [predicts]), *remarks])
    return table(f"Pooled over external sites: {view.subject}", rows, note)


def with_inputs(view: View) -> Table:
    rows = (
        view.method_cell(each.method)
        | {"Sites": str(each.metrics["auroc"].sites)}
        | cells(each.metrics, metric_keys("headline"))
        for each in view.of_method(view.results.pooled_with_inputs)
    )
    return table(f"Pooled without the sites that lack its inputs: {view.subject}", rows)


def between_models(view: View) -> Iterator[Table]:
    """The leading model beside the others, and then any pairs that are left."""
    pairs = [each for each in view.here(view.results.pooled_comparisons) if each.model != each.against_model]
    if not pairs:
        return
    # Sites compare many models only with the plan's first, which then takes the leader's place.
    met = Counter(model for each in pairs for model in (each.model, each.against_model))
    leader = max(leading_models(view.results), key=met.__getitem__)
    first = [
        each
        for each in pairs
        if len(view.models) == 2
        or (leader in (each.model, each.against_model) and each.method == view.method)
    ]
    yield differences(view, "Models compared on the same patients, pooled over sites", first)
    yield differences(
        view, "Further pairs of models, pooled over sites", (each for each in pairs if each not in first)
    )


def between_models_with_inputs(view: View) -> Table:
    pairs = view.here(view.results.pooled_comparisons_with_inputs)
    chosen = (each for each in pairs if each.method == view.method)
    return differences(view, "Models compared without the sites that lack their inputs", chosen)


def between_methods(view: View) -> Table:
    pairs = (
        each for each in view.of_model(view.results.pooled_comparisons) if each.against_model == view.model
    )
    return differences(view, f"Methods compared on the same patients, pooled over sites: {view.model}", pairs)


def benefit(view: View) -> Table:
    benefits = list(view.of_method(view.results.pooled_benefits))
    rows = (
        view.method_cell(each.method)
        | {"Threshold": f"{each.threshold:g}", "Net benefit": figure_of(each.net_benefit, 3)}
        | {"Gain": figure_of(each.gain, 3, sign="+")}
        | {
            "Chance of benefit": Withheld(NOT_GIVEN)
            if each.chance_of_benefit is None
            else chance(each.chance_of_benefit)
        }
        | {"Sites": _sites([each.net_benefit])}
        for each in benefits
    )
    has_chance = any(each.chance_of_benefit is not None for each in benefits)
    notes = (
        "The gain is over the better, at each site, of treating all and treating no one.",
        "The chance of benefit is that a new hospital gains." * has_chance,
        left_out_of_benefit(benefits, view.results, most=20),
    )
    return table(f"Net benefit, pooled over sites: {view.subject}", rows, " ".join(filter(None, notes)))


def subgroups(view: View) -> Table:
    rows = (
        view.method_cell(each.method)
        | {"Group": f"{each.grouping}: {each.level}"}
        | cells(each.metrics, each.metrics)
        | {"Sites": _sites(each.metrics.values())}
        for each in view.of_method(view.results.pooled_subgroups)
        if any(map(is_given, each.metrics.values()))
    )
    note = "A group rests only on the sites that released it, so may not average to the overall figure."
    return table(f"Subgroups, pooled over sites: {view.subject}", rows, note)


def differences(view: View, title: str, pairs: Iterable[Comparison | PooledComparison]) -> Table:
    """A site's own are named by their site, and pooled ones say how many sites they rest on."""
    rows = []
    for each in pairs:
        row = {"Comparison": _contrast(each)} | changes(each.differences, metric_keys("paired"), 4)
        if isinstance(each, Comparison):
            rows.append(site_cell(None if view.site else each.site) | row)
        elif any(map(is_given, each.differences.values())):
            rows.append(row | {"Sites": _sites(each.differences.values())})
    note = "A lower Brier score is better, so a negative difference there favours the first."
    found, threshold = table(title, rows, note), view.results.benefit_threshold
    has_benefit = threshold and METRICS["net_benefit"].label in found.header
    benefit = f" Net benefit is at a threshold of {threshold:g}." if has_benefit else ""
    return replace(found, note=found.note + benefit, look="stacked")


def _contrast(pair: Comparison | PooledComparison) -> str:
    first, second = METHODS[pair.method].label, METHODS[pair.against_method].label.lower()
    if pair.model == pair.against_model:
        return f"{first} minus {second}"
    return f"{pair.model} minus {pair.against_model} ({', '.join(dict.fromkeys([first.lower(), second]))})"


def _sites(figures: Iterable[Pooled]) -> str:
    """The sites behind a row's figures, of those that could have given one."""
    found = [each for each in figures if is_given(each)]
    if not found:
        return "–"
    counts = sorted({each.sites for each in found})
    span = f"{counts[0]}–{counts[-1]}" if len(counts) > 1 else str(counts[0])
    return f"{span} of {found[0].sites + found[0].sites_missing}"
