"""The service's requests and answers, and their OpenAPI description for the model that is in use."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import models_json_schema

from sitefit.domain.feature import Feature
from sitefit.protocol.problem import PROBLEM_JSON, Problem
from sitefit.version import __version__
from sitefit_agent.scoring.fields import DATE, PATIENT_ID, Input
from sitefit_agent.scoring.service import Loaded

MAX_PATIENTS = 1000
JSON, FHIR_JSON = "application/json", "application/fhir+json"
CLINICAL_USE = (
    "sitefit is not a certified medical device. Using these risks in patients' care needs the hospital's own "
    "clinical safety and regulatory approval."
)


class Patients(BaseModel):
    model_config = ConfigDict(extra="forbid")

    patients: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_PATIENTS)


class PatientAnswer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    prediction_id: int = Field(description="Its number in the log.")
    patient_id: str | None
    risk: float | None = Field(
        description="From 0 to 1. Null if refused or silent, or if the model has none."
    )
    score: float | None = Field(default=None, description="For a model that gives points or a test's result.")
    horizon: str | None = Field(default=None, description="For a model of time to an event.")
    positive: bool | None = Field(description="Whether the risk or score reaches the model's threshold.")
    imputed: list[str] = Field(description="Inputs that were absent or impossible, and were filled in.")
    missing: list[str] = Field(description="Those that were not filled in.")
    out_of_range: list[str] = Field(description="Inputs beyond what the model was developed on.")
    model_digest: str
    contributions: dict[str, float] | None = Field(description="What each input adds to an equation's sum.")
    refused: str | None = Field(description="Why this patient has no risk.")
    silent: bool


class Answers(BaseModel):
    predictions: list[PatientAnswer]


class ServedModel(BaseModel):
    name: str
    digest: str
    outcome: str
    horizon: str | None
    threshold: float
    purpose: str
    fields: dict[str, str] = Field(description="What each of a patient's fields holds.")
    contributions_unit: str | None
    contributions_baseline: float | None = Field(description="An equation's sum before any contribution.")
    silent: bool
    keep_days: int = Field(description="How long the log keeps a prediction.")
    newer_file_refused: str | None = Field(description="Why the model's file, as it is now, is not in use.")


def field_descriptions(loaded: Loaded) -> dict[str, str]:
    described = {
        PATIENT_ID: "For the log, where it joins the prediction to an outcome.",
        DATE: "The moment of the prediction, in ISO 8601. By default, now.",
    }
    for each in loaded.fields.inputs:
        if each.coding.age_at:
            described[each.coding.age_at] = f"The date on which {each.feature.name} is taken."
        described[each.heading] = _described(each, each.feature)
    return described


def _described(each: Input, feature: Feature) -> str:
    takes = {"numeric": each.coding.unit or "a number", "binary": "0 or 1"}.get(feature.kind)
    reading = each.coding.summary(feature.unit) or takes or " or ".join(feature.levels)
    return f"{feature.label or feature.name}: {reading}."


def document(loaded: Loaded) -> dict[str, Any]:
    shapes: tuple[type[BaseModel], ...] = (Patients, Answers, ServedModel, Problem)
    template = "#/components/schemas/{model}"
    schemas = models_json_schema([(each, "validation") for each in shapes], ref_template=template)[1]["$defs"]
    schemas["Patients"]["properties"]["patients"]["items"] = {
        "type": "object",
        "additionalProperties": False,
        "properties": {
            name: {"type": ["number", "string", "boolean", "null"], "description": words}
            for name, words in field_descriptions(loaded).items()
        },
    }

    def body(words: str, media: str, shape: type[BaseModel] | None = None) -> dict[str, Any]:
        schema = {"$ref": template.format(model=shape.__name__)} if shape else {"type": "object"}
        return {"description": words, "content": {media: {"schema": schema}}}

    faults = {
        "400": "The body is not JSON.",
        "401": "The token is absent or wrong.",
        "413": "The body is too large.",
        "422": "A field is unknown or malformed, or no patient could be scored.",
        "503": "The log cannot be written, so no risk is given.",
    }
    problems = {status: body(words, PROBLEM_JSON, Problem) for status, words in faults.items()}
    outcomes = {status: body(f"An OperationOutcome. {words}", FHIR_JSON) for status, words in faults.items()}
    predict = {
        "operationId": "predict",
        "requestBody": body("A field that is left out is a missing value.", JSON, Patients)
        | {"required": True},
        "responses": {"200": body("An answer for each patient, in order.", JSON, Answers), **problems},
    }
    assess = {
        "operationId": "assess",
        "parameters": [{"name": DATE, "in": "query", "schema": {"type": "string", "format": "date-time"}}],
        "requestBody": body("A FHIR R4 Bundle with one Patient.", FHIR_JSON) | {"required": True},
        "responses": {
            "200": body("A RiskAssessment. Its probabilityDecimal is a percentage.", FHIR_JSON),
            **outcomes,
        },
    }
    served = {"200": body("The model in use.", JSON, ServedModel), "401": problems["401"]}
    health = {"200": body("It can score and log.", JSON), "503": problems["503"]}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": f"sitefit: {loaded.model.name}",
            "version": __version__,
            "description": CLINICAL_USE,
        },
        "security": [{"token": []}],
        "paths": {
            "/v1/predict": {"post": predict},
            "/v1/fhir": {"post": assess},
            "/v1/model": {"get": {"operationId": "model", "responses": served}},
            "/healthz": {"get": {"operationId": "health", "security": [], "responses": health}},
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
