"""`sitefit samplesize`: how many patients a study needs."""

from typing import TYPE_CHECKING, Annotated

import typer

from sitefit.cli.arguments import option, passed_on
from sitefit.cli.output import JsonFlag, print_json, print_table
from sitefit.errors import BadInput

if TYPE_CHECKING:
    from sitefit.stats.samplesize import SampleSize

app = typer.Typer(help="Work out how many patients a study needs.")

Prevalence = Annotated[float, typer.Option(help="The share of patients with the outcome, such as 0.15.")]
Pair = tuple[float, float] | None


@app.command()
def validation(
    context: typer.Context,
    prevalence: Prevalence,
    auroc: Annotated[float, typer.Option(help="The AUROC that you expect.")],
    normal: Annotated[Pair, option("MEAN SD", "A normal linear predictor.")] = None,
    beta: Annotated[Pair, option("A B", "Risks that follow a beta distribution.")] = None,
    oe_ratio: Annotated[float, typer.Option(help="The O/E that you expect.")] = 1.0,
    oe_width: Annotated[float, typer.Option(help="Width of the 95% interval for O/E.")] = 0.2,
    slope_width: Annotated[float, typer.Option(help="Width for the calibration slope.")] = 0.2,
    auroc_width: Annotated[float, typer.Option(help="Width for AUROC.")] = 0.1,
    threshold: Annotated[float | None, typer.Option(help="A clinical threshold, for net benefit.")] = None,
    sensitivity: Annotated[float | None, typer.Option(help="Sensitivity at the threshold.")] = None,
    specificity: Annotated[float | None, typer.Option(help="Specificity at the threshold.")] = None,
    benefit_width: Annotated[float, typer.Option(help="Width for standardised net benefit.")] = 0.2,
    json: JsonFlag = False,
) -> None:
    """Patients needed to measure a model's performance precisely."""
    from sitefit.stats.risk_distribution import RiskDistribution
    from sitefit.stats.samplesize import validation_size

    if normal and beta:
        raise BadInput("--normal and --beta both describe the spread of the risks. Give only one.")
    risks = RiskDistribution.normal(*normal) if normal else RiskDistribution.beta(*beta) if beta else None
    size = validation_size(**passed_on(context, validation_size), risks=risks)
    (print_json if json else _print_size)(size)


@app.command()
def development(
    prevalence: Prevalence,
    parameters: Annotated[int, typer.Option(help="Candidate coefficients, not counting the intercept.")],
    r2: Annotated[float | None, typer.Option("--r2", help="The Cox–Snell R² that you expect.")] = None,
    auroc: Annotated[float | None, typer.Option(help="The AUROC that you expect, instead of --r2.")] = None,
    shrinkage: Annotated[float, typer.Option(help="The lowest shrinkage factor to accept.")] = 0.9,
    json: JsonFlag = False,
) -> None:
    """Patients needed to fit a model with little overfitting."""
    from sitefit.stats.samplesize import development_size

    size = development_size(
        prevalence=prevalence, parameters=parameters, r_squared=r2, auroc=auroc, shrinkage=shrinkage
    )
    (print_json if json else _print_size)(size)


def _print_size(size: "SampleSize") -> None:
    print(f"You need {size.n:,} patients, of whom about {size.events:,} will have the outcome.\n")
    print_table(
        ("Aim", "Patients", "Events"),
        ((criterion.aim, f"{criterion.n:,}", f"{criterion.events:,}") for criterion in size.criteria),
    )
    if size.notes:
        print("", *size.notes, sep="\n")
