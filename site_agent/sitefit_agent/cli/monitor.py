"""`sitefit monitor`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from sitefit.cli.arguments import option, passed_on
from sitefit.cli.output import JsonFlag, print_either, tell
from sitefit_agent.cli.data_options import DataFile, DateOption, MappingOption, OutcomeOption, PatientIdOption
from sitefit_agent.cli.outcome_options import CompetingOption, TimeOption, TimeUnitOption


def monitor(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file, best a saved one.")],
    file: DataFile,
    date: DateOption = None,
    every: Annotated[Literal["month", "quarter", "year"], typer.Option(help="A period's length.")] = "month",
    outcome: OutcomeOption = None,
    follow_up_days: Annotated[
        int, typer.Option(min=0, help='How long a "no" in the outcome takes to be final.')
    ] = 0,
    patient_id: PatientIdOption = None,
    time: TimeOption = None,
    time_unit: TimeUnitOption = None,
    competing: CompetingOption = None,
    mapping: MappingOption = None,
    report: Annotated[Path | None, option("FILE", "Write a page with trends: .html, .pdf or .docx.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Watch a model's inputs and performance over time, against its validation."""
    from sitefit.reporting.formats import DOCUMENT_FORMATS, format_of, write_document
    from sitefit.reporting.monitoring import monitoring_report, monitoring_summary
    from sitefit_agent.local import monitoring

    if report:
        format_of(report, DOCUMENT_FORMATS)
    found = monitoring.monitor(data=file, **passed_on(context, monitoring.monitor, competing=competing or ()))
    tell(*found.notes)
    if report:
        write_document(report, monitoring_report(found))
        tell(f"Wrote the report to {report}.")
    print_either(found, monitoring_summary(found), as_json)
