"""`extract`: a dataset's table as CSV, with each mapped column under its name."""

import csv
import io
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from sitefit.domain.feature import Feature, match_key
from sitefit.errors import BadInput
from sitefit.models.model import Model
from sitefit.progress import stage
from sitefit.wording import spreadsheet_safe
from sitefit_agent.data.arrays import Floats, strings
from sitefit_agent.data.cohort import tally_notes
from sitefit_agent.data.read.cells import read_number
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.snapshot import Snapshot


@dataclass(frozen=True)
class Extracted:
    csv: bytes
    rows: int
    columns: list[str]
    notes: list[str]


@stage("Building the table")
def extracted(snapshot: Snapshot, model: Model | None = None) -> Extracted:
    """The identifier comes first, then the cohort's other columns, then those that are mapped."""
    features = {match_key(each.name): each for each in model.features} if model else {}
    mapped, used = _mapped(snapshot, set(features))
    plain = snapshot.events.plain if snapshot.events else {}
    tallies = [each.tally for key, each in plain.items() if key not in features]
    units = [each.aliases[0] for each in mapped if snapshot.drawn(each.name) and each.aliases]
    if model:
        values, coded = snapshot.with_codings(model.manifest.codings).values(model.features)
        mapped += map(_coded, model.features, values.T)
        tallies += coded
    identifier = snapshot.table.matching(snapshot.dataset.patient_id or "")[:1]
    taken = {match_key(column.name) for column in (*identifier, *mapped)}
    needed = snapshot.table.matching(snapshot.dataset.date or "")
    others = [
        c for c in snapshot.table.columns if match_key(c.name) not in taken and (c not in used or c in needed)
    ]
    table = replace(snapshot.table, columns=tuple(map(_safe, (*identifier, *others, *mapped))))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(spreadsheet_safe, table.names))
    writer.writerows(table.text_rows())
    notes = [*snapshot.notes, *([f"Units: {', '.join(units)}."] if units else []), *tally_notes(tallies)]
    return Extracted(text.getvalue().encode(), len(table), table.names, notes)


def _mapped(snapshot: Snapshot, left_out: set[str]) -> tuple[list[Column], list[Column]]:
    """Each mapped column under its name, and as the table has it. All faults are raised as one."""
    dataset, named, found, faults = snapshot.dataset, [], [], []
    for name in dict.fromkeys((*dataset.columns, *dataset.outcomes)):
        mapping = dataset.column(name)
        absent = mapping.impute and not snapshot.table.matching(mapping.column or name)
        if match_key(name) in left_out or absent:
            continue
        try:
            found.append(snapshot.outcome_column(name) if name in dataset.outcomes else snapshot.column(name))
            named.append(replace(found[-1], name=name))
        except BadInput as fault:
            faults.append(fault)
    if faults:
        raise BadInput("\n".join(dict.fromkeys(map(str, faults))), code=faults[0].code)
    return named, found


def _coded(feature: Feature, values: Floats) -> Column:
    if not feature.levels:
        return Column.of_numbers(feature.name, np.ascontiguousarray(values))
    levels = np.nan_to_num(values, nan=len(feature.levels)).astype(np.intp)
    return Column(feature.name, strings([*feature.levels, ""]), levels)


def _safe(column: Column) -> Column:
    """Text that a spreadsheet would run stays text. A negative number is no formula."""
    if column.numeric:
        return Column.join([column])
    doubtful = pc.match_substring_regex(column.texts, r"^[^\pL\pN]")
    cells = column.texts.filter(doubtful).to_pylist()
    safe = strings([cell if read_number(cell) else str(spreadsheet_safe(cell)) for cell in cells])
    return replace(column, entries=pc.replace_with_mask(column.texts, doubtful, safe))
