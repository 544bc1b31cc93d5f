"""`sitefit metrics`: the performance of risks that a file already holds."""

from typing import Annotated

import typer

from sitefit.cli.arguments import flag, option, passed_on
from sitefit.cli.loading import loading
from sitefit.cli.output import JsonFlag, print_document, print_json, tell
from sitefit_agent.cli.data_options import (
    DataFile,
    MappingOption,
    PatientIdOption,
    RequiredOutcome,
    SeedOption,
)
from sitefit_agent.cli.outcome_options import (
    CompetingOption,
    HorizonOption,
    TimeOption,
    TimeUnitOption,
    WeightOption,
)


def metrics(
    context: typer.Context,
    file: DataFile,
    outcome: RequiredOutcome,
    risk: Annotated[str, option("COLUMN", "The column of risks, from 0 to 1.")],
    threshold: Annotated[
        float | None, typer.Option(help="Count a risk at or above this as positive, and add the rates.")
    ] = None,
    clinical_threshold: Annotated[
        list[float] | None, typer.Option(help="Add net benefit at this risk. Repeat it for several.")
    ] = None,
    against: Annotated[
        str | None, option("COLUMN", "Compare with these risks, on the same patients.")
    ] = None,
    subgroup: Annotated[str | None, option("COLUMN", "Add each of this column's groups.")] = None,
    resamples: Annotated[int, typer.Option(help="Bootstrap intervals for ICI, E50 and E90.")] = 0,
    paper: Annotated[bool, flag("paper", "Add Wald and Hanley–McNeil intervals.")] = False,
    curves: Annotated[
        bool, flag("curves", "Add ROC, calibration and decision curves. Implies --json.")
    ] = False,
    horizon: HorizonOption = None,
    time: TimeOption = None,
    time_unit: TimeUnitOption = None,
    competing: CompetingOption = None,
    weight: WeightOption = None,
    patient_id: PatientIdOption = None,
    mapping: MappingOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Measure the discrimination and calibration of a column of risks."""
    with loading():
        from sitefit_agent.data.snapshot import Snapshot
        from sitefit_agent.local.measurement_report import measurement_report
        from sitefit_agent.local.risk_column import RiskColumn

    snapshot = Snapshot.of(file, mapping=mapping, patient_id=patient_id)
    timed = snapshot.with_follow_up(
        outcome, time=time, competing=competing or (), weight=weight, unit=time_unit
    )
    column = RiskColumn.read(timed, **passed_on(context, RiskColumn.read))
    measured = column.measure(
        **passed_on(context, column.measure), clinical_thresholds=clinical_threshold or ()
    )
    tell(*column.notes)
    if as_json or curves:
        parts = {name: part for name, part in vars(measured).items() if part is not None}
        print_json(parts | {"notes": column.notes})
    else:
        print_document(measurement_report(measured))
