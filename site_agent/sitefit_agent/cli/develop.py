"""`sitefit develop`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from sitefit.cli.arguments import Items, check_outputs, flag, list_option, option, passed_on
from sitefit.cli.output import JsonFlag, print_document, print_json, tell
from sitefit.progress import stage
from sitefit_agent.cli.data_options import (
    DataFile,
    DateOption,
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


def develop(
    context: typer.Context,
    file: DataFile,
    outcome: RequiredOutcome,
    features: Annotated[Items, list_option("A,B,…", "The predictors' columns.")],
    out: Annotated[Path, option("MODEL", "Where to save the model.")],
    kind: Annotated[
        Literal["logistic", "cox", "mlp"], typer.Option(help="A logistic or Cox regression, or a network.")
    ] = "logistic",
    time: TimeOption = None,
    horizon: HorizonOption = None,
    time_unit: TimeUnitOption = None,
    competing: CompetingOption = None,
    weight: WeightOption = None,
    validate: Annotated[
        Literal["bootstrap", "kfold", "split", "iecv", "none"] | None,
        typer.Option(help="By default, bootstrap for a regression and kfold for a network."),
    ] = None,
    resamples: Annotated[
        int | None, option("N", "How many refits: 500 for bootstrap; for kfold, 50, or 10 for a network.")
    ] = None,
    folds: Annotated[int, typer.Option(metavar="K", help="The folds of kfold.")] = 5,
    cluster: Annotated[str | None, option("COLUMN", "The clusters that iecv holds out in turn.")] = None,
    shrink: Annotated[bool, flag("shrink", "Save the model after uniform shrinkage.")] = False,
    penalty: Annotated[Literal["none", "ridge", "lasso"], typer.Option(help="For a regression.")] = "none",
    penalty_strength: Annotated[float | None, option("λ", "By default, chosen by cross-validation.")] = None,
    widths: Annotated[Items | None, list_option("A,B,…", "Hidden units to try. By default 10,32,64.")] = None,
    learning_rates: Annotated[
        Items | None, list_option("A,B,…", "Rates to try. By default 0.01,0.003,0.001.")
    ] = None,
    dropouts: Annotated[Items | None, list_option("A,B,…", "Dropout rates to try. By default 0,0.3.")] = None,
    epochs: Annotated[
        int | None, option("N", "The most that early stopping may use. By default 100.")
    ] = None,
    matched_controls: Annotated[
        bool, flag("matched-controls", "Train on 20 age-matched controls for each case.")
    ] = False,
    target_sensitivity: Annotated[float, typer.Option(metavar="SHARE", help="Sets the threshold.")] = 0.85,
    scaling: Annotated[
        Literal["published", "local"],
        typer.Option(help="Keep this data's scaler, or have each site fit its own."),
    ] = "published",
    name: Annotated[str | None, option("TEXT", "The model's name. By default OUTCOME-KIND.")] = None,
    card: Annotated[
        Path | None, option("CARD.toml", "The model's purpose, population and statement.")
    ] = None,
    report: Annotated[
        Path | None, option("FILE.html", "Write a report with the plots: HTML, or PDF.")
    ] = None,
    workers: Annotated[int | None, option("N", "Cores to use. By default, all.")] = None,
    dask_scheduler: Annotated[
        str | None, option("ADDRESS", "Run on your own Dask cluster, which is sent the rows.")
    ] = None,
    patient_id: PatientIdOption = None,
    date: DateOption = None,
    mapping: MappingOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Develop a model from a file, and validate it internally."""
    from sitefit.files import read_toml
    from sitefit.models.card import Card
    from sitefit.reporting.development import development_report
    from sitefit.reporting.formats import DOCUMENT_FORMATS, format_of, write_document
    from sitefit_agent.learning.parallel import Workers
    from sitefit_agent.local import development

    check_outputs(out, report, inputs=[file, mapping, card])
    if report:
        format_of(report, DOCUMENT_FORMATS)
    usual = Workers.from_environment()
    settings = passed_on(
        context,
        development.develop,
        competing=competing or (),
        card=read_toml(card, Card) if card else None,
        workers=Workers(usual.count if workers is None else workers, dask_scheduler or usual.scheduler),
    )
    with stage("Developing", "networks"):
        developed = development.develop(file, **settings)
    developed.model.save(out)
    digest = developed.model.without_codings().digest  # the report goes with the published model
    if report:
        write_document(report, development_report(developed.result, digest=digest, seed=seed))
    if as_json:
        print_json(developed.result)
    else:
        tell(*developed.result.notes)
        print_document(development_report(replace(developed.result, notes=()), digest=digest, seed=seed))
    tell(f"Saved {developed.model.name} to {out}" + (f", and its report to {report}." if report else "."))
    if developed.model.manifest.codings:
        tell(
            "It holds your headings, codes and units, for `sitefit predict`. `sitefit model publish` "
            "leaves them out; to share it in any other way, first copy it with `sitefit model strip`."
        )
