"""The report of `sitefit develop`."""

from collections.abc import Iterator

from sitefit.domain.estimate import Pooled
from sitefit.domain.grouping import collected
from sitefit.domain.metric import METRICS, metric_keys
from sitefit.reporting.cells import cells, counted, figure_of, prediction, table
from sitefit.reporting.document import (
    Block,
    Bullets,
    Callout,
    Document,
    Facts,
    Gallery,
    Placeholder,
    Section,
    Table,
)
from sitefit.reporting.evaluation import EXACT
from sitefit.reporting.figures.development import cluster_forest, instability_plots
from sitefit.results.development import KIND_NAMES, DevelopmentResult
from sitefit.version import __version__

_POOLED = [key for key in metric_keys("pooled", "ranking", "risks") if key in metric_keys("compared")]


def development_report(result: DevelopmentResult, *, digest: str, seed: int) -> Document:
    """`digest` is the saved model's."""
    size = result.sample_size
    sections = (
        Section.of(
            "Finding",
            Callout("Performance", _finding(result)),
            Callout("Sample size", size.sentence, "info" if size.sufficient else "warn"),
            Bullets(result.notes),
            key="finding",
        ),
        Section.of(
            "Methods",
            Facts.of(
                _design(result) | {"Software": f"sitefit {__version__}", "Seed": str(seed), "SHA-256": digest}
            ),
            Placeholder(
                "5 to 9",
                "The source of the data, who was eligible, and how the outcome and predictors were measured.",
            ),
            key="methods",
        ),
        Section.of("Performance", _performance(result), key="performance"),
        Section.of("Held-out clusters", *_clusters(result), key="clusters"),
        Section.of("Instability", *_instability(result), key="instability"),
        Section.of("The model", _coefficients(result), _grid(result), key="model"),
    )
    return Document(
        title=result.name,
        subtitle=f"Development and internal validation: {result.predicted}",
        opening=(EXACT,),
        sections=sections,
        simulated=result.simulated,
    ).numbered()


def _finding(result: DevelopmentResult) -> str:
    apparent = (
        f"On the rows that trained it, the model has an AUROC of {figure_of(result.apparent['auroc'], 3)}."
    )
    found = [
        f"{words} of {figure_of(each, METRICS[key].decimals)}"
        for key, words in (("auroc", "an AUROC"), ("calibration_slope", "a calibration slope"))
        if (each := result.validated.get(key)) and each.value is not None
    ]
    if not found:
        return f"{apparent} There is no validated figure, so expect less in new patients."
    auroc = result.validated.get("auroc")
    expected = prediction(auroc, 3) if isinstance(auroc, Pooled) else ""
    elsewhere = f" In a new cluster, expect an AUROC of {expected}." if expected else ""
    return f"{apparent} Internal validation gives {' and '.join(found)}.{elsewhere}"


def _design(result: DevelopmentResult) -> dict[str, str]:
    refits, matching, strength = result.refits, result.matching, result.penalty_strength
    repeats = [
        f"{refits.used:,} of {refits.attempted:,} were used",
        *(f"{count:,} failed ({cause.replace('_', ' ')})" for cause, count in refits.failed.items()),
        refits.reduced and f"{refits.reduced:,} went without a constant or collinear column",
        refits.stabilised and f"{refits.stabilised:,} met partial separation, and had a weak prior",
    ]
    applied = "applied to the saved model" if result.shrunk else "not applied to the saved model"
    return {
        "Kind": KIND_NAMES[result.kind],
        "Data": f"{result.n:,} rows, {result.events:,} of them with the outcome"
        + f" by {result.horizon}" * bool(result.horizon),
        "Penalty": f"{result.penalty}, of strength {strength:.3g}" if strength else "",
        "Matching": (
            f"{matching.cases:,} cases and {matching.controls:,} controls, {matching.shortfall:,} short"
        )
        if matching
        else "",
        "Threshold": f"{result.threshold:.3g}",
        "Validation": result.summary,
        "Refits": "; ".join(each for each in repeats if each) if refits.attempted else "",
        "Uniform shrinkage": f"{result.shrinkage:.3f}, {applied}" if result.shrinkage else "",
    }


def _performance(result: DevelopmentResult) -> Table:
    optimism = {key: f"{value:z.3f}".replace("-", "−") for key, value in result.optimism.items()}
    lacking = (pair for pair in result.validated.items() if pair[1].value is None)
    absent = collected((each.reason, METRICS[key].label) for key, each in lacking)
    note = " ".join(f"No validated {', '.join(names)}: {reason}." for reason, names in absent.items())
    rows = (
        {"Metric": METRICS[key].label, "Apparent": figure_of(result.apparent[key], 3)}
        | {"Optimism": optimism.get(key, "–"), "Validated": figure_of(result.validated.get(key), 3)}
        for key in METRICS
        if key in result.apparent
    )
    return table("Apparent and validated performance", rows, note)


def _clusters(result: DevelopmentResult) -> Iterator[Block]:
    if result.clusters:
        yield from (cluster_forest(result, key) for key in _POOLED)
        rows = (
            {"Cluster": each.cluster, "Rows": counted(each.n), "Events": counted(each.events)}
            | cells(each.metrics, _POOLED)
            for each in result.clusters
        )
        yield table("Each cluster, scored by a model developed without it", rows)


def _instability(result: DevelopmentResult) -> Iterator[Block]:
    if found := result.instability:
        yield (
            "When the model is developed again on a resample, a patient's risk moves by "
            f"{100 * found.mape:.2f} percentage points on average, and {found.reclassified:.1%} of "
            "patients change class."
        )
        yield Gallery.of(instability_plots(result, found))


def _coefficients(result: DevelopmentResult) -> Table:
    rows = (
        {"Term": each.term, "Coefficient": f"{each.value:.6g}"}
        | ({} if each.shrunk is None else {"After shrinkage": f"{each.shrunk:.6g}"})
        for each in result.coefficients
    )
    scale, note = "log odds", ""
    if result.kind == "cox":
        scale = "log hazard"
        note = f"The risk by {result.horizon} is 1 − baseline survival^exp(sum of the other terms)."
    return Table.of(f"Coefficients on the {scale}, in each predictor's own unit", rows, note)


def _grid(result: DevelopmentResult) -> Table:
    rows = (
        {"Width": str(each.width), "Learning rate": f"{each.learning_rate:g}", "Dropout": f"{each.dropout:g}"}
        | {"Log loss": "diverged" if each.log_loss is None else f"{each.log_loss:.4f}"}
        | {"Epochs": str(each.epochs), "Chosen": "yes" if each.chosen else ""}
        for each in result.grid
    )
    return Table.of("The five-fold grid search", rows)
