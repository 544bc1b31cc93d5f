"""FHIR R4 for one patient: a Bundle in, and a RiskAssessment out."""

from datetime import datetime
from typing import Any

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature, match_key
from sitefit.errors import BadInput
from sitefit_agent.data.code.analytes import find_analyte
from sitefit_agent.data.dataset import AGE, SEX, ColumnMapping, Dataset, EventSource
from sitefit_agent.data.events.fhir import Fhir
from sitefit_agent.data.events.source import table_of
from sitefit_agent.data.read import cells
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.scoring.fields import DATE, PATIENT_ID, Input
from sitefit_agent.scoring.service import Answer, Judged, Loaded, Service

Resource = dict[str, Any]

_SECTION = "bundle"
# For a feature that names its codes and no window: the last day, with the moment of the prediction itself.
_LAST_DAY = ("-24h", "1s")


def assess(service: Service, bundle: Any, date: str | None = None) -> Resource:
    """The risk at `date`, or now. A patient who is refused is logged, and raises BadInput."""
    if not isinstance(bundle, dict) or bundle.get("resourceType") != "Bundle":
        raise BadInput('This is not a FHIR Bundle. Send a resource whose resourceType is "Bundle".')
    loaded, source = service.loaded, Fhir.of_bundle(bundle)
    if len(people := source.people()) != 1:
        raise BadInput(f"The bundle has {len(people):,} Patient resources. Send one patient at a time.")
    stated = loaded.fields.asked({DATE: date}).date
    moment = datetime.fromisoformat(stated) if stated else datetime.now()
    date = (moment if moment.tzinfo else moment.astimezone()).isoformat(timespec="seconds")
    dataset = _dataset(loaded, service.mapping)
    judged = _judged(loaded, dataset, source, date)
    [answer] = service.answer(loaded, [judged])
    if judged.refusal:
        raise judged.refusal
    assert judged.prediction
    unrecorded = [
        feature.name
        for feature, value in zip(loaded.model.features, judged.prediction.values, strict=True)
        if dataset.column(feature.name).take in ("any", "count") and value == 0
    ]
    return _risk_assessment(loaded, answer | {"unrecorded": unrecorded}, next(iter(people)), date)


def _dataset(loaded: Loaded, mapping: Dataset) -> Dataset:
    """It draws from the bundle each input that has a rule."""
    inputs = [each for each in loaded.fields.inputs if each.coding.constant is None]
    rules = {each.feature.name: rule for each in inputs if (rule := _rule(each, mapping))}
    uncoded = [each.feature.name for each in inputs if each.feature.name not in rules]
    # It would be imputed for every patient, even one whose bundle has it.
    if unread := [name for name in uncoded if not mapping.column(name).impute]:
        raise BadInput(
            f"Model {loaded.model.name} does not say which codes hold {', '.join(unread)}. Give those "
            "features `codes`, or start the service with a --mapping that draws them from FHIR. If no bundle "
            f"has one, set impute = true for it in that mapping, as under [columns.{unread[0]}]."
        )
    dataset = Dataset(patient_id=PATIENT_ID, date=DATE, time_zone=mapping.time_zone)
    # The source is given, so it needs no place.
    return dataset.model_copy(update={"columns": rules, "events": {_SECTION: EventSource.model_construct()}})


def _judged(loaded: Loaded, dataset: Dataset, source: Fhir, date: str) -> Judged:
    """The bundle is turned into the site's own cells, so that it is scored and logged as any patient is."""
    [(name, person)], rules = source.people().items(), dataset.columns
    drawn = [each for each in loaded.fields.inputs if each.feature.name in rules]
    cohort = table_of("The bundle", (PATIENT_ID, DATE), [(name, date)])
    patient: dict[str, Any] = {PATIENT_ID: name, DATE: date}
    try:
        snapshot = Snapshot.built(dataset, cohort, {_SECTION: source})
        read, _ = snapshot.values([_with_unit(each, rules[each.feature.name]) for each in drawn])
        values = read[0].tolist()
    except BadInput as fault:
        return Judged(loaded.fields.asked(patient), None, fault)
    for each, value in zip(drawn, values, strict=True):
        if each.coding.age_at:
            patient |= {each.heading: person.born or None, each.coding.age_at: date}
        else:
            patient[each.heading] = each.as_written(value)
    judged = loaded.judge(loaded.fields.asked(patient))
    if judged.prediction:
        scored = dict(zip(loaded.model.features, judged.prediction.values.tolist(), strict=True))
        for each, value in zip(drawn, values, strict=True):
            if not np.isnan(again := scored[each.feature]) and not np.isclose(again, value, 1e-9, 1e-9):
                return judged._replace(refusal=_has_no_cell(each, value))
    return judged


def _has_no_cell(each: Input, value: float) -> BadInput:
    return BadInput(
        f"The bundle gives {each.feature.name} as {value:g}, which the codes of the site's column "
        f'"{each.heading}" would read as something else. Send this patient to /v1/predict.',
        code=Code.UNCLEAR_VALUES,
    )


def _rule(each: Input, mapping: Dataset) -> ColumnMapping | None:
    """How an input is drawn: as the site's mapping says, or else as its feature does."""
    feature, stated = each.feature, mapping.column(each.feature.name)
    if stated.from_ and mapping.events[stated.from_].fhir:
        return stated.model_copy(update={"from_": _SECTION})
    codes = feature.codes or _personal_code(feature)
    if not codes:
        return None
    rule: dict[str, Any] = {"from": _SECTION, "codes": codes}
    if codes == (SEX,):
        named = ((cells.SEX.get(cells.word(cell)), meaning) for cell, meaning in each.coding.values.items())
        rule["values"] = {sex: meaning for sex, meaning in named if sex}
    elif codes != (AGE,):
        take = feature.take or ("any" if feature.kind == "binary" else "last")
        rule |= {"take": take, "window": feature.window or _LAST_DAY}
    return ColumnMapping.model_validate(rule)


def _personal_code(feature: Feature) -> tuple[str, ...]:
    key = match_key(feature.name)
    if key == AGE and feature.kind == "numeric":
        return (AGE,)
    bare = key.removeprefix("is").removeprefix(SEX).removesuffix(SEX)
    return (SEX,) if key in (SEX, "gender") or bare in ("male", "female") else ()


def _with_unit(each: Input, rule: ColumnMapping) -> Feature:
    """A model that names no unit takes the one that its own cohort was in."""
    feature = each.feature
    unit = feature.unit or (None if each.coding.converts else each.coding.unit)
    is_measured = feature.kind == "numeric" and rule.take not in (None, "any", "count")
    analyte = find_analyte(feature.name)
    if is_measured and not (unit or rule.scale) and analyte and len(analyte.units) > 1:
        raise BadInput(
            f"The model does not say in which unit it takes {feature.name}, so a bundle's value cannot be "
            "converted. Start the service with a --mapping that gives its unit.",
            code=Code.UNIT_MISMATCH,
        )
    return feature.model_copy(update={"unit": unit})


def _risk_assessment(loaded: Loaded, answer: Answer, patient: str, date: str) -> Resource:
    model = loaded.model
    marks = {"Imputed": "imputed", "Missing": "missing", "Beyond the model's range": "out_of_range"}
    marks["Taken as none, since the bundle records none"] = "unrecorded"
    notes = [f"{words}: {', '.join(answer[key])}." for words, key in marks.items() if answer[key]]
    resource: Resource = {
        "resourceType": "RiskAssessment",
        "id": str(answer["prediction_id"]),
        "status": "registered" if answer["silent"] else "final",
        "method": {"text": f"{model.name} (sha256 {answer['model_digest']})"},
        "subject": {"reference": patient if ":" in patient else f"Patient/{patient}"},
        "occurrenceDateTime": date,
    }
    if answer["silent"]:
        notes.append("The service is in silent mode: the risk is logged, and is not shown.")
    else:
        resource["prediction"] = [_prediction(loaded, answer)]
    return resource | ({"note": [{"text": note} for note in notes]} if notes else {})


def _prediction(loaded: Loaded, answer: Answer) -> Resource:
    model = loaded.model
    side = "Positive: at or above" if answer["positive"] else "Negative: below"
    prediction: Resource = {
        "outcome": {"text": model.manifest.card.outcome_label or model.outcome},
        "qualitativeRisk": {"text": f"{side} the threshold of {model.threshold:g}"},
    }
    if model.output == "risk":
        # FHIR defines it as a percentage, which a reader may take for a fraction. So the words say it too.
        prediction["probabilityDecimal"] = 100 * answer["risk"]
        reasons = [f"Risk: {answer['risk']:.2%}."]
    else:
        reasons = [f"Score: {answer['score']:g}."]
    if loaded.contributions:
        parts = ", ".join(f"{name} {amount:+.3g}" for name, amount in answer["contributions"].items())
        reasons.append(f"Contributions, in {loaded.contributions.unit}: {parts}.")
    if horizon := model.horizon:
        prediction["outcome"]["text"] += f" by {horizon}"
    return prediction | {"rationale": " ".join(reasons)}
