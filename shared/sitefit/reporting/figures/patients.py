"""Who was analysed: the flow of patients, the cohort table and feasibility."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from sitefit.domain.feature import match_key
from sitefit.domain.grouping import grouped_by
from sitefit.protocol.rounding import HIDDEN, LARGEST_HIDDEN, Count
from sitefit.reporting.cells import (
    NOT_GIVEN,
    counted,
    patients_behind,
    site_cell,
    table,
)
from sitefit.reporting.charts.flow import FlowDiagram
from sitefit.reporting.document import Figure, Naming, Table, Withheld
from sitefit.reporting.view import View
from sitefit.results.schema import Characteristic, Flow, Patients
from sitefit.results.sentences import SAMPLED_NOTE
from sitefit.wording import listed

_SITES_IN_A_TABLE = 6
_CHARACTERISTICS_IN_A_TABLE = 3
_QUARTILES = "Median (quartiles) for a number, and counts for the rest."


def flow(view: View) -> Iterator[Figure | Table]:
    """A diagram of the totals, and each site's counts."""
    flows = view.here(view.results.flow)
    if not flows:
        return
    events, others = [each.events for each in flows], [each.non_events for each in flows]
    excluded = [count for each in flows for count in each.excluded.values()]
    lost = [each.lost for each in flows if each.lost is not None]
    competing = [each.competing for each in flows if each.competing is not None]
    reasons = list(dict.fromkeys(reason for each in flows for reason in each.excluded))
    chart = FlowDiagram(
        considered=(
            _total([*events, *others, *lost, *excluded]),
            "considered" if len(flows) == 1 else f"considered at {len(flows)} sites",
        ),
        excluded=(_total(excluded), f"left out: {reasons[0]}" if len(reasons) == 1 else "left out"),
        analysed=(_total([*events, *others, *lost]), "analysed"),
        outcomes=((_total(events), "with the outcome"), (_total(others), "without it")),
        lost=(_total(lost), "lost to follow-up") if lost else None,
        competing=(_total(competing), "had a competing event") if lost else None,
    )
    as_visits = view.has_visits and not view.results.periods
    note = "Counts are of rows." + " Sites round each to the nearest 5." * (not view.is_local)
    if not view.tabular:
        yield view.figure(
            "flow",
            f"Flow of patients{view.place}",
            chart,
            reading=note + " A total that holds a hidden count is a range." * (not view.is_local),
            shows=f"Flow diagram: {chart.analysed[0]} analysed, {_total(events)} of them with the outcome.",
        )
    rows = (
        site_cell(each.site)
        | {"With the outcome": counted(each.events), "Without it": counted(each.non_events)}
        | ({"Of those, competing": counted(each.competing), "Lost": counted(each.lost)} if lost else {})
        | {f"Left out: {reason}": counted(each.excluded.get(reason)) for reason in reasons}
        | patients_behind(each.patients or (Patients(each.events, each.non_events) if as_visits else None))
        for each in flows
    )
    yield table(
        f"Flow of patients{view.place}" if view.tabular else "Who was analysed, and who was left out", rows
    )


def is_described(view: View) -> bool:
    """Whether there is a cohort table, and not only counts of missing values."""
    return any(each.quartiles or each.counts for each in view.results.cohort_table)


def cohort_tables(view: View) -> Iterator[Table | str]:
    """The first has a column for all patients, and one for each of a few sites. More follow as rows."""
    rows = view.results.cohort_table
    sites = list(dict.fromkeys(each.site for each in rows))
    if view.site:
        if is_described(view) and view.site in sites:
            overall = {"Overall": sites} if len(sites) > 1 else {}
            yield _cohort_table(view, rows, {f"At {view.site}": [view.site], **overall})
        return
    if not is_described(view):
        yield _missing_values(rows)
        return
    columns: dict[str, list[str | None]] = (
        {Naming.of(f"At {site}", site) if site else "Value": [site] for site in sites}
        if len(sites) <= _SITES_IN_A_TABLE
        else {}
    )
    yield _cohort_table(view, rows, ({"Overall": sites} if len(sites) > 1 else {}) | columns)
    if columns:
        return
    names = list(dict.fromkeys(map(_label, rows)))
    for start in range(0, len(names), _CHARACTERISTICS_IN_A_TABLE):
        some = names[start : start + _CHARACTERISTICS_IN_A_TABLE]
        lines: dict[str | None, dict[str, str]] = {}
        for each in rows:
            if _label(each) in some:
                line = lines.setdefault(each.site, {"At site": Naming.of(str(each.site), each.site)})
                line |= _summary(each)
        yield table(f"The patients: {', '.join(some)}", lines.values(), _QUARTILES)


def _cohort_table(
    view: View, rows: Sequence[Characteristic], columns: Mapping[str, Sequence[str | None]]
) -> Table:
    # A monitored site's flow covers every period, and its characteristics only the latest.
    flows = () if view.results.periods else view.results.flow
    lacked = {each.name for each in rows if each.missing_percent}
    lines: dict[str, dict[str, str]] = {}
    for heading, sites in columns.items():
        own = [each for each in rows if each.site in sites]
        own_flows = [each for each in flows if each.site in sites]
        for name, cell in _column(own, own_flows, lacked, view.has_visits):
            lines.setdefault(name, {"Characteristic": name})[heading] = cell
    overall = (
        " Overall, a number is the lowest to the highest of the sites' medians, and levels are counted at "
        "the sites that released them."
    )
    shown = {site for sites in columns.values() for site in sites}
    sampled = [each.site for each in view.results.flow if each.site in shown and SAMPLED_NOTE in each.stamps]
    where = f"At {listed([str(site) for site in sampled])}, these" if any(sampled) else "These"
    unweighted = f" {where} describe the sample, without its sampling weights." * bool(sampled)
    return table("The patients", lines.values(), _QUARTILES + overall * ("Overall" in columns) + unweighted)


def _column(
    rows: Sequence[Characteristic], flows: Sequence[Flow], lacked: Collection[str], has_visits: bool
) -> Iterator[tuple[str, str]]:
    """The cells of one site, or of several together."""
    everyone = [count for each in flows for count in (each.events, each.non_events, each.lost or 0)]
    if flows:
        yield "Visits" if has_visits else "Patients", _total(everyone)
        yield "With the outcome", _share([each.events for each in flows], everyone)
    if flows and (horizon := flows[0].horizon):
        yield f"Competing event by {horizon}", _share([each.competing or 0 for each in flows], everyone)
        yield f"Lost to follow-up before {horizon}", _share([each.lost or 0 for each in flows], everyone)
    for name, found in grouped_by(rows, lambda each: each.name).items():
        first, known = found[0], [count for each in found for count in each.counts.values()]
        for level in dict.fromkeys(level for each in found for level in each.counts):
            counts = [each.counts[level] for each in found if level in each.counts]
            yield f"{_label(first)}: {level}", _share(counts, known)
        if medians := sorted(each.quartiles[1] for each in found if each.quartiles):
            yield _name(first), _quartiles(first) if len(found) == 1 else f"{medians[0]:g} to {medians[-1]:g}"
        if name in lacked:
            missing = [each.missing for each in found if each.missing is not None]
            yield f"{_label(first)}, missing", _share(missing, everyone) if missing else _missing(first)


def _share(counts: Sequence[Count], whole: Sequence[Count]) -> str:
    """A count with its per cent, unless hidden counts leave that in doubt."""
    part, total = (sum(each for each in both if isinstance(each, int)) for both in (counts, whole))
    if not part:
        return counted(counts[0]) if len(counts) == 1 else _total(counts)
    doubt = LARGEST_HIDDEN * (counts.count(HIDDEN) + whole.count(HIDDEN))
    return f"{_total(counts)} ({min(part / total, 1):.0%})" if doubt < total / 100 else _total(counts)


def _missing_values(rows: Sequence[Characteristic]) -> Table | str:
    """All that a study with no cohort table knows of its patients' features."""

    def lacking(site: str | None) -> str:
        often = (each for each in rows if each.site == site and each.missing_percent)
        return ", ".join(f"{_label(each)} {_missing(each)}" for each in often)

    sites = dict.fromkeys(each.site for each in rows if each.missing_percent)
    if rows and not sites:
        return "No site that counted missing values has more than 7 for any feature."
    return table(
        "Missing values",
        (site_cell(site) | {"Features that more than 7 patients lack": lacking(site)} for site in sites),
    )


def missing_inputs(view: View) -> Iterator[Table | str]:
    """What the chosen site lacks of each input, beside the other sites."""
    if not view.site or not view.of_model(view.results.results):
        return
    own = view.here(view.results.cohort_table)
    if not own:
        yield f"{view.site} released no counts of missing values."
        return
    at_fault = {match_key(name) for each in view.verdicts for name in each.missing_inputs}
    elsewhere = grouped_by(
        (each for each in view.results.cohort_table if each.site != view.site), lambda each: each.name
    )

    def most(others: Sequence[Characteristic]) -> str:
        worst = max(others, key=lambda each: each.missing_percent or 0, default=None)
        return "–" if worst is None else _missing(worst) if worst.missing_percent else "7 patients or fewer"

    lacked = sorted(
        (each for each in own if each.missing_percent), key=lambda each: -(each.missing_percent or 0)
    )
    rows = (
        {"Input": _label(each), "Missing": counted(each.missing), "Share": _missing(each)}
        | {"Most at another site": most(elsewhere[each.name])}
        | {"For this model": "Too many for a fair test" if match_key(each.name) in at_fault else "–"}
        for each in lacked
    )
    yield table(
        f"The study's inputs that are missing{view.place}",
        rows,
        "The model was run on these patients all the same.",
    )
    if len(own) > len(lacked):
        yield f"No {'other ' * bool(lacked)}input is missing for more than 7 patients{view.place}."


def feasibility(view: View) -> Table:
    def most_missing(shares: dict[str, float | None]) -> str:
        known = sorted(((share, name) for name, share in shares.items() if share), reverse=True)
        return ", ".join(f"{name} {share:g}%" for share, name in known[:3]) or "7 patients or fewer"

    rows = (
        site_cell(each.site)
        | {"With the outcome": counted(each.events), "Without it": counted(each.non_events)}
        | {"Most often missing": most_missing(each.missing_percent), "What to expect": each.sentence}
        for each in view.here(view.results.feasibility)
    )
    return table(f"Is {view.site or 'each site'} large enough?", rows)


def _total(counts: Sequence[Count]) -> str:
    known = sum(count for count in counts if isinstance(count, int))
    hidden = counts.count(HIDDEN)
    return f"{known:,} to {known + hidden * LARGEST_HIDDEN:,}" if hidden else f"{known:,}"


def _label(each: Characteristic) -> str:
    return each.label or each.name


def _name(each: Characteristic) -> str:
    return f"{_label(each)} ({each.unit})" if each.unit else _label(each)


def _quartiles(each: Characteristic) -> str:
    return "{1:g} ({0:g} to {2:g})".format(*each.quartiles) if each.quartiles else Withheld(NOT_GIVEN)


def _missing(each: Characteristic) -> str:
    return counted(each.missing) if each.missing_percent is None else f"{each.missing_percent:.3g}%"


def _summary(each: Characteristic) -> dict[str, str]:
    counts = "; ".join(f"{level} {counted(count)}" for level, count in each.counts.items())
    return {_name(each): counts or _quartiles(each), f"{_label(each)}, missing": _missing(each)}
