"""A model's card: what `model show`, the model's page, the reports and the study pack say of a model."""

from typing import TYPE_CHECKING

from sitefit.domain.horizon import Horizon
from sitefit.domain.metric import METRICS, metric_keys
from sitefit.domain.statement import STATEMENT_PARTS, Statement
from sitefit.models.description import Description
from sitefit.models.export.columns import Column
from sitefit.reporting.document import Block, Facts, Table

if TYPE_CHECKING:
    from sitefit.rest.registry import ModelSummary

KINDS = {
    "logistic": "Equation",
    "mlp": "Neural network",
    "trees": "Tree ensemble",
    "onnx": "ONNX graph",
    "column": "A column that each site already holds",
}

_BODIES = {
    "logistic": "The terms add up to",
    "mlp": "The network gives",
    "trees": "The trees give",
    "onnx": "The graph gives",
    "column": "The column holds",
}
_LINKS = {
    "logit": "the log odds, L",
    "log_hazard": "the log hazard ratio, S",
    "risk": "a risk",
    "score": "a score in points",
    "test": "yes or no",
}
_FLAGGED = {"risk": "a risk of {:.6g} or more", "score": "{:.6g} points or more", "test": "yes"}


def model_card(model: "Description | ModelSummary") -> tuple[Block, ...]:
    """A summary, which is all there is where the model's file is not to hand, gives the card's first part."""
    card, described = model.card, model if isinstance(model, Description) else None
    facts = {
        "Kind": KINDS[model.kind],
        "Outcome": f"{card.outcome_label} ({model.outcome})" if card.outcome_label else model.outcome,
        "Horizon": model.survival.listed if model.survival else "",
        **(_workings(described) if described else {"Threshold": f"{model.threshold:.6g}"}),
        "Purpose": card.purpose,
        "Population": card.population,
        "Provenance": card.provenance,
        "Reported performance": card.performance,
        **stated(card.statement),
        "Developed at": ", ".join(card.developed_at),
        "Caution": "It was trained on simulated patients." * card.simulated,
        "Made from": "\n".join(card.lineage),
        "Digest": model.digest,
    }
    inputs = (
        {
            "Input": each.name,
            "Label": each.label or "–",
            "Kind": each.kind,
            "Unit or levels": ", ".join(each.levels) or each.unit or "–",
        }
        | {"Developed on": _span(each.range), "Possible": _span(each.possible)}
        | {"From events": each.definition or "–"}
        | ({"If missing": described.if_missing[each.name]} if described else {})
        for each in model.features
    )
    parts = (_validation, _distributions, _codings, _derived, _coefficients, _baseline, _risks)
    tables = [part(described) for part in parts] if described else []
    return tuple(filter(None, (Facts.of(facts), Table.of("Inputs", inputs), *tables)))


def stated(statement: Statement) -> dict[str, str]:
    return {name: getattr(statement, part) for part, name in STATEMENT_PARTS.items()}


def _workings(model: Description) -> dict[str, str]:
    return {
        "Parameters": f"{model.parameters:,}" if model.parameters else "",
        "Prediction": _prediction(model),
        "Flags a patient at": _FLAGGED[model.output].format(model.threshold),
        "Scaling": "Inputs are standardised at each site." * (model.scaling == "local"),
        "Adapted": f"By {model.method}, for local use only." * model.local_only,
        **_making(model),
        "Declines": "\n".join(f"{method}: {reason}" for method, reason in model.declines.items()),
    }


def _making(model: Description) -> dict[str, str]:
    if not (made := model.validation):
        return {}
    return {
        "Version": made.version,
        "Parent": f"{made.parent} (digest {made.parent_digest[:12]})",
        "Validated": f"On {made.made_on}, in {made.rows:,} rows with {made.events:,} events, under the "
        f"{made.protocol} protocol. It flagged {made.mix.flagged:.1%} of them."
        + " These patients were simulated."
        * made.simulated,
        "Intended use": f"To predict {model.card.outcome_label or model.outcome} at the site that saved it, "
        "in patients like those of its validation. Clinical use needs the hospital's own safety and "
        "regulatory approval.",
    }


def _validation(model: Description) -> Table:
    found = model.validation.estimates if model.validation else {}
    rows = (
        {"Metric": METRICS[key].label, "Estimate (95% interval)": each.text(METRICS[key].decimals)}
        | {"Note": "fixed by the fit" if each.by_construction else "–"}
        for key in metric_keys("core")
        if (each := found.get(key))
    )
    return Table.of("How it did here, on patients that its fit had not seen", rows)


def _distributions(model: Description) -> Table | None:
    if not model.validation:
        return None
    mix = model.validation.mix
    spreads = [(each.name, mix.inputs[each.name], each.categories) for each in model.features]
    rows = (
        {
            "Input": name,
            "Missing": f"{spread.missing:.1%}",
            "Median or shares": f"{spread.median:.4g}"
            if spread.median is not None
            else ", ".join(map("{} {:.0%}".format, levels, spread.shares)),
        }
        for name, spread, levels in (*spreads, (f"(its {model.output})", mix.scores, ()))
    )
    return Table.of("The patients of its validation, which monitoring compares with", rows)


def _prediction(model: Description) -> str:
    """Each step from the inputs to the output, in the order in which the model takes them."""
    steps = [f"{_BODIES[model.kind]} {_LINKS[model.link]}."]
    if model.risk_table:
        steps.append("The table of risks turns the points into a risk.")
    if model.link == "log_hazard":
        steps.append("The risk by a horizon is 1 − B^exp(S), where B is the baseline survival.")
    if model.recalibration:
        if model.link in ("risk", "log_hazard") or model.risk_table:
            steps.append("Call its log odds L.")
        elif model.link != "logit":
            steps.append("Call that L.")
        steps.append("Recalibration replaces L by {:.8g} + {:.8g} × L.".format(*model.recalibration))
    if model.recalibration or model.link == "logit":
        steps.append("The risk is 1 / (1 + exp(−L)).")
    return " ".join(steps)


def _derived(model: Description) -> Table:
    rows = ({"Input": name, "Is": definition} for name, definition in model.derived.items())
    return Table.of("Inputs that the model works out", rows)


def _coefficients(model: Description) -> Table:
    title, column = ("Points", "Points") if model.link == "score" else ("Coefficients", "Coefficient")
    units = "standardised at each site" if model.scaling == "local" else "in their own units"
    rows = ({"Term": term, column: f"{value:z.8g}"} for term, value in model.coefficients)
    return Table.of(f"{title}, for inputs {units}", rows)


def _baseline(model: Description) -> Table | None:
    if not (survival := model.survival) or not survival.baseline:
        return None
    pairs = zip(survival.horizons, survival.baseline, strict=True)
    rows = ({"Horizon": str(Horizon(at, survival.unit)), "Survival": f"{share:.8g}"} for at, share in pairs)
    note = "The longest horizon applies unless another is chosen. The threshold is the same at each."
    return Table.of("Baseline survival", rows, note * (len(survival.horizons) > 1))


def _risks(model: Description) -> Table | None:
    if not (table := model.risk_table):
        return None
    column, rule = (
        ("At points", "Between rows the risk is interpolated, and beyond them it is that of the nearest.")
        if table.interpolate
        else ("From points", "A score has the risk of the last row that it reaches, or else of the first.")
    )
    pairs = zip(table.points, table.risks, strict=True)
    return Table.of(
        "Table of risks", ({column: f"{at:.8g}", "Risk": f"{risk:.8g}"} for at, risk in pairs), rule
    )


def _codings(model: Description) -> Table:
    def reading(column: Column) -> str:
        coding = column.spelt_out
        return coding.summary(column.feature.unit) or coding.unit or "as it stands"

    rows = (
        {"Input": each.name, "Column": coding.column or "(not recorded)"}
        | {"How it is read": reading(Column(each, coding)) if coding.column else "imputed"}
        for each in model.features
        if (coding := model.codings.get(each.name))
    )
    return Table.of("Frozen from the site that saved it, and never published", rows)


def _span(limits: tuple[float, float] | None) -> str:
    return "{:g} to {:g}".format(*limits) if limits else "–"
