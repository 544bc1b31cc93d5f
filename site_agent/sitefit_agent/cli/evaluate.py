"""`sitefit evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sitefit.cli.arguments import Items, check_outputs, flag, list_option, option, passed_on
from sitefit.cli.loading import loading
from sitefit.cli.output import FullFlag, JsonFlag, print_results, tell
from sitefit.domain.method import DEFAULT_METHODS, METHODS
from sitefit.errors import BadInput, SitefitError
from sitefit.progress import stage
from sitefit.wording import heading_and_rest, items, unquoted
from sitefit_agent.cli.data_options import (
    DataFile,
    DateOption,
    MappingOption,
    OutcomeOption,
    PatientIdOption,
    SeedOption,
)
from sitefit_agent.cli.outcome_options import CompetingOption, TimeOption, TimeUnitOption, WeightOption


def evaluate(
    context: typer.Context,
    models: Annotated[
        list[Path], typer.Argument(metavar="MODEL...", help="A model file, or several to compare.")
    ],
    file: DataFile,
    methods: Annotated[
        Items | None,
        list_option("M,N", f"Any of {', '.join(METHODS)}. By default {','.join(DEFAULT_METHODS)}."),
    ] = None,
    protocol: Annotated[
        Literal["cross_fit", "holdout", "temporal"],
        typer.Option(help="How patients are divided between fitting and scoring."),
    ] = "cross_fit",
    save: Annotated[
        Path | None, option("ADAPTED_MODEL", "Save the verdict's method, refitted on every patient.")
    ] = None,
    report: Annotated[
        Path | None, option("FILE.html", "Write a report with the curves: HTML, PDF or Word.")
    ] = None,
    target_sensitivity: Annotated[float | None, option("SHARE", "Sets thresholds, such as 0.85.")] = None,
    target_specificity: Annotated[float | None, option("SHARE", "Sets thresholds instead.")] = None,
    sensitivity_confidence: Annotated[
        float | None, option("SHARE", "Reach the target with this probability, such as 0.95.")
    ] = None,
    clinical_thresholds: Annotated[
        Items | None, list_option("A,B,C", "Risks at which to give net benefit.")
    ] = None,
    subgroup: Annotated[
        list[str] | None,
        option(
            "GROUPS",
            "Levels, as sex=female,male, or cut-points, as age:50,70. May be repeated.",
        ),
    ] = None,
    reference: Annotated[
        list[str] | None, option("COLUMN=GROUP", "Measure gaps from this group, not the first.")
    ] = None,
    tolerance: Annotated[
        list[str] | None,
        option(
            "NAME=VALUE",
            "How large a difference the verdict acts on, as auroc=0.7. Any of missing, auroc, benefit, "
            "oe_ratio, slope, auroc_gain and target. May be repeated.",
        ),
    ] = None,
    epochs: Annotated[int | None, option("N", "For fine_tune. By default 50.")] = None,
    batch_size: Annotated[int | None, option("N", "For fine_tune. By default 128.")] = None,
    learning_rate: Annotated[float | None, option("RATE", "For fine_tune. By default 0.0001.")] = None,
    frozen_layers: Annotated[int | None, option("N", "For fine_tune: first layers left as they are.")] = None,
    local_scaling: Annotated[
        bool, flag("local-scaling", "Also try a local scaler for a published one.")
    ] = False,
    cohort_table: Annotated[bool, flag("cohort-table", "Describe the patients.")] = False,
    secondary_outcomes: Annotated[
        Items | None, list_option("A,B,C", "Repeat for these outcomes' columns.")
    ] = None,
    complete_cases: Annotated[bool, flag("complete-cases", "Repeat on rows with no missing input.")] = False,
    imputations: Annotated[int | None, option("N", "Repeat as_is under multiple imputation.")] = None,
    learning_curve: Annotated[
        bool, flag("learning-curve", "Fit each method on more and more events.")
    ] = False,
    outcome: OutcomeOption = None,
    patient_id: PatientIdOption = None,
    date: DateOption = None,
    horizon: Annotated[
        float | None, option("H", "For a time to an event, in the model's unit. By default its longest.")
    ] = None,
    time: TimeOption = None,
    time_unit: TimeUnitOption = None,
    competing: CompetingOption = None,
    lead_time: Annotated[
        str | None, option("6h", "Judge a repeated score by episode, up to this long before the event.")
    ] = None,
    every: Annotated[
        str | None, option("4h", "Judge by episode, scoring this often from the latest values.")
    ] = None,
    weight: WeightOption = None,
    mapping: MappingOption = None,
    seed: SeedOption = 0,
    full: FullFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find out how a model does on a file of your patients, and the least that must change."""
    with loading():
        from sitefit.protocol.plan import Analysis, FineTuning
        from sitefit.reporting.formats import DOCUMENT_FORMATS, format_of, write_document
        from sitefit_agent.learning.parallel import Workers
        from sitefit_agent.local import evaluation
        from sitefit_agent.scoring.saving import AdvisedAgainst

    if save and len(models) > 1:
        raise BadInput("--save writes one model. Evaluate the one that you want to keep on its own.")
    check_outputs(save, report, inputs=[*models, file, mapping])
    if report:
        format_of(report, DOCUMENT_FORMATS)
    settings = passed_on(
        context,
        Analysis,
        episodes=_given(lead_time=lead_time, every=every) or None,
        subgroups=_groupings(subgroup or [], reference or []),
        tolerances=_tolerances(tolerance or []),
        fine_tune=_given(**passed_on(context, FineTuning)),
    )
    options = passed_on(
        context, evaluation.evaluate, competing=competing or (), curves=as_json or report is not None
    )
    with stage("Evaluating"):
        assessment = evaluation.evaluate(
            data=file, workers=Workers.from_environment(), **options, **_given(**settings)
        )
        adapted = refusal = None
        try:
            adapted = assessment.adapted() if save else None
        except AdvisedAgainst as error:
            refusal = error
    tell(*assessment.notes)
    # Files come first, so that they are written even if whatever reads stdout stops early.
    if save and adapted:
        adapted.save(save)
        tell(f"Saved {adapted.name}, adapted by {adapted.manifest.method}, to {save}. It is for local use.")
    if report:
        write_document(report, assessment.report())
        tell(f"Wrote the report to {report}.")
    # A person was told the notes above.
    shown = assessment.results if as_json else replace(assessment.results, notes=())
    print_results(shown, full=full, as_json=as_json)
    if refusal:
        raise SitefitError(f"{save} was not written. {refusal}")


def _given(**settings: object) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _tolerances(texts: list[str]) -> dict[str, str]:
    tolerances: dict[str, str] = {}
    for text in texts:
        name, _, value = map(str.strip, text.partition("="))
        if not value or name in tolerances:
            raise BadInput(f'--tolerance "{text}": name each once, with its value, as auroc=0.7.')
        tolerances[name] = value
    return tolerances


def _groupings(subgroups: list[str], references: list[str]) -> dict[str, dict[str, Any]]:
    groupings: dict[str, dict[str, Any]] = {}
    for text in subgroups:
        name, mark, groups = heading_and_rest(text)
        if not groups or name in groupings:
            raise BadInput(
                f'--subgroup "{text}": name each column once, with its levels, as sex=female,male, or its '
                "cut-points, as age:50,70."
            )
        groupings[name] = {"levels" if mark == "=" else "cut_points": items(groups)}
    for text in references:
        name, _, label = heading_and_rest(text)
        if name not in groupings:
            raise BadInput(f'--reference "{text}": write COLUMN=GROUP, for a column that --subgroup names.')
        groupings[name]["reference"] = unquoted(label)
    return groupings
