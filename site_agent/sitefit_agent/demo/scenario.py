"""What the demo runs: an extract for each site, and a plan."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sitefit.errors import BadInput
from sitefit.files import validated
from sitefit.protocol.plan import DEFAULT_METHODS, Develop, FineTuning, Grouping, Plan
from sitefit.protocol.statement import Statement
from sitefit_agent.data.dataset import SOURCE_FIELDS, Dataset, OutcomeMapping
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.data.table import Table
from sitefit_agent.demo import hospitals

STUDY = "demo"
USUAL_SITES = 8
MAX_SITES = 40

_STATEMENT = Statement(
    eligibility="Simulated adults who came to a fictional emergency department.",
    prediction_time="When the first blood results are back.",
    outcome_definition="A simulated viral infection.",
    outcome_horizon="Present on arrival.",
    predictor_timing="The first vital signs and blood tests after arrival.",
)


@dataclass(frozen=True)
class Scenario:
    """`datasets` has the path of each site's dataset.toml."""

    summary: str
    plan: Plan
    datasets: dict[str, Path]


def simulated(folder: Path) -> Scenario:
    """Yang's whole design: each hospital develops a network, and every other hospital tries it."""
    datasets = {}
    for hospital in hospitals.HOSPITALS:
        extract = folder / f"{hospital.name}.parquet"
        hospitals.simulate(hospital).to_parquet(extract)
        datasets[hospital.name] = _described(
            Dataset(
                file=extract,
                patient_id=hospitals.PATIENT,
                date="date",
                simulated=True,
                outcomes={hospitals.OUTCOME: OutcomeMapping(statement=_STATEMENT)},
            ),
            extract,
        )
    plan = Plan(
        name=STUDY,
        outcome=hospitals.OUTCOME,
        statement=_STATEMENT,
        methods=(*DEFAULT_METHODS, "site_specific"),
        # A small grid and few epochs, so that four hospitals on one laptop finish in about a minute.
        develop=Develop(
            kind="mlp",
            features=hospitals.FEATURES,
            widths=(10, 32),
            learning_rates=(0.01,),
            dropouts=(0.3,),
            epochs=30,
        ),
        fine_tune=FineTuning(epochs=10),
        clinical_thresholds=(0.05, 0.1),
        subgroups={"sex": Grouping(levels=("female", "male")), "age": Grouping(cut_points=(50, 75))},
        cohort_table=True,
    )
    summary = (
        f"{len(datasets)} fictional hospitals with SIMULATED patients. "
        "Each develops a network, and every other hospital tries it."
    )
    return Scenario(summary, plan, datasets)


def from_file(
    folder: Path,
    snapshot: Snapshot,
    *,
    site_column: str,
    outcome: str,
    features: Sequence[str],
    sites: Sequence[str] = (),
) -> Scenario:
    """A logistic model developed at the largest site of a multi-centre file, and tried at the others."""
    labels, site_of_row = snapshot.labels(site_column)
    known = ~np.isnan(snapshot.outcomes(outcome)) & (site_of_row >= 0)
    sizes = dict(zip(labels, np.bincount(site_of_row[known], minlength=len(labels)), strict=True))
    largest, *others = _chosen(sizes, sites, f'{snapshot.table.source}, column "{site_column}"')
    tables = {name: snapshot.table.take(site_of_row == labels.index(name)) for name in (largest, *others)}

    inputs = snapshot.infer_features(features)
    for name, table in tables.items():
        try:
            Snapshot(snapshot.dataset, table).cohort(inputs, outcome)
        except BadInput as fault:
            raise BadInput(f"At {name}: {fault}\nThe demo takes a dataset.toml with --mapping.") from None

    fields = {
        "name": STUDY,
        "outcome": outcome,
        "sites": others,
        "develop": {"features": inputs, "sites": [largest]},
        "cohort_table": True,
    }
    plan = validated(Plan, fields, source="The demo's plan")
    datasets = {
        name: _extract(table, snapshot.dataset, folder / f"site-{number}.csv")
        for number, (name, table) in enumerate(tables.items(), start=1)
    }
    return Scenario(f"A model is developed at {largest}, and tried at {', '.join(others)}.", plan, datasets)


def _chosen(sizes: dict[str, int], named: Sequence[str], where: str) -> list[str]:
    """The sites to run, largest first."""
    ranked = sorted(sizes, key=lambda name: -sizes[name])
    spellings = {name.casefold(): name for name in sizes} | {name: name for name in sizes}
    chosen = set() if named else set(ranked[:USUAL_SITES])
    for name in named:
        if (found := spellings.get(name, spellings.get(name.casefold()))) is None:
            raise BadInput(f'{where} has no site "{name}". Its largest are: {", ".join(ranked[:20])}.')
        chosen.add(found)
    if not 2 <= len(chosen) <= MAX_SITES:
        raise BadInput(
            f"{where}: the demo needs 2 to {MAX_SITES} sites, and has {len(chosen)}. Check --site-column and --sites."
        )
    return [name for name in ranked if name in chosen]


def _extract(table: Table, mapping: Dataset, path: Path) -> Path:
    """Write one site's rows, with the whole file's mapping beside them."""
    delimiter = table.delimiter or ","
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(table.names)
        writer.writerows(table.text_rows())
    layout = dict.fromkeys((*SOURCE_FIELDS, "sheet")) | {"encoding": "utf-8", "header_row": 1}
    source = {"file": path, "delimiter": delimiter, "one_row_per_patient": not mapping.patient_id}
    return _described(mapping.model_copy(update=layout | source), path)


def _described(dataset: Dataset, extract: Path) -> Path:
    path = extract.with_suffix(".toml")
    dataset.save(path)
    return path
