"""Writing a site's extract, with the dataset.toml that describes it."""

import csv
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sitefit.domain.statement import Statement
from sitefit.errors import BadInput
from sitefit.files import write_atomically
from sitefit_agent.data.code.labels import without_labels
from sitefit_agent.data.dataset import SOURCE_FIELDS, ColumnMapping, Dataset, OutcomeMapping
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.table import SourceTable
from sitefit_agent.demo import hospitals

STATEMENT = Statement(
    eligibility="Simulated adults who came to a fictional emergency department.",
    prediction_time="When the first blood results are back.",
    outcome_definition="A simulated viral infection.",
    outcome_horizon="Present on arrival.",
    predictor_timing="The first vital signs and blood tests after arrival.",
)


def write_hospitals(folder: Path, *, most_patients: int | None = None, seed: int = 0) -> list[Path]:
    """An extract for each simulated hospital, and one multi-centre file of them all."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise BadInput(f"{folder} already holds files. Name a folder that is new or empty.")
    except OSError as error:
        raise BadInput(f"Cannot use {folder}: {error.strerror}. Name another folder.") from None
    frames = {
        hospital.name: hospitals.simulate(hospital, seed, most_patients=most_patients)
        for hospital in hospitals.HOSPITALS
    }
    frames["simulated-all"] = pd.concat(frames, names=[hospitals.SITE]).reset_index(level=0)
    return [write_simulated(frame, folder / f"{name}.csv") for name, frame in frames.items()]


def write_simulated(frame: pd.DataFrame, path: Path) -> Path:
    # Arrow writes these several times faster than pandas does.
    table = pa.Table.from_pandas(frame.astype({"date": str}), preserve_index=False)
    pyarrow.csv.write_csv(table, content := pa.BufferOutputStream())
    write_atomically(path, content.getvalue().to_pybytes())
    outcomes = {hospitals.OUTCOME: OutcomeMapping(statement=STATEMENT)}
    # A small hospital's values alone may not rule out mg/dL.
    columns = {"crp": ColumnMapping(unit=hospitals.MEASUREMENTS["crp"].unit)}
    dataset = Dataset(
        file=Path(path.name),
        patient_id=hospitals.PATIENT,
        date="date",
        simulated=True,
        columns=columns,
        outcomes=outcomes,
    )
    return _described(dataset, path)


def write_part(table: SourceTable, mapping: Dataset, path: Path) -> Path:
    """One site's rows of a multi-centre file, with the whole file's mapping."""
    delimiter = table.delimiter or ","
    columns = tuple(map(_as_written, without_labels(table, mapping).columns))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(table.names)
        writer.writerows(replace(table, columns=columns).text_rows())
    layout = dict.fromkeys((*SOURCE_FIELDS, "sheet", "row_names")) | {"encoding": "utf-8", "header_row": 1}
    source = {"file": path, "delimiter": delimiter, "one_row_per_patient": not mapping.patient_id}
    return _described(mapping.model_copy(update=layout | source), path)


def _as_written(column: Column) -> Column:
    """A fourth decimal keeps the number 1.234 from being read as a thousand where typed text has commas."""
    if not column.numeric:
        return column
    return replace(column, entries=pc.replace_substring_regex(column.texts, r"(\.\d{3})$", r"\10"))


def _described(dataset: Dataset, extract: Path) -> Path:
    path = extract.with_suffix(".toml")
    dataset.save(path)
    return path
