"""Reads a plan from the study form, or from the text of a plan file."""

import re
from collections.abc import Mapping
from typing import Any

import tomlkit

from sitefit.domain.episodes import Episodes
from sitefit.domain.schema import Closed
from sitefit.domain.statement import Statement
from sitefit.errors import BadFields, BadInput
from sitefit.files import parse_toml
from sitefit.protocol.plan import FineTuning, Grouping, Monitoring, Plan, Tolerances
from sitefit.wording import items
from sitefit_coordinator.dashboard.page_request import PageRequest, checked

GROUPINGS = 3
_SINGLE = (
    "name",
    "horizon",
    "protocol",
    "target_sensitivity",
    "imputations",
    "dataset",
    "outcome",
)
_TICKED = ("cohort_table", "complete_cases", "recalibration_coefficients", "local_scaling")
_LISTED = ("clinical_thresholds", "secondary_outcomes")


def from_form(request: PageRequest) -> Plan:
    purpose = request.typed("purpose")
    fields: dict[str, Any] = {
        **{name: text for name in _SINGLE if (text := request.typed(name).strip())},
        **{name: name in request.form for name in _TICKED},
        **{name: items(request.typed(name)) for name in _LISTED},
        **{name: request.form.getlist(name) for name in ("models", "sites", "methods")},
        "subgroups": _subgroups(request),
        "statement": _part(request, "statement", Statement),
        "fine_tune": _part(request, "fine_tune", FineTuning),
        "tolerances": _part(request, "tolerances", Tolerances),
        "episodes": _part(request, "episodes", Episodes) or None,
        "feasibility": purpose == "feasibility",
    }
    # A box that the page hides under another purpose is still sent, with whatever was left in it.
    if purpose == "monitoring":
        fields["monitoring"] = _part(request, "monitoring", Monitoring)
        fields["adapted_in"] = request.typed("adapted_in").strip() or None
    if none := [name for name in ("models", "sites", "methods") if not fields[name]]:
        raise BadFields(dict.fromkeys(none, "tick at least one."))
    plan = checked(Plan, fields)
    if plan.monitoring and plan.monitoring.follow_up_days is None:
        words = "say how long the outcome takes to be known, or 0 if it is known at once."
        raise BadFields({"monitoring.follow_up_days": words})
    return plan


def from_text(text: str) -> Plan:
    try:
        return parse_toml(text, Plan, source="The plan")
    except BadInput as error:
        raise BadFields({"text": str(error)}) from None


def merged(base: str, mine: str, theirs: str) -> str:
    """A colleague's plan, with the settings that I changed in the one that we both started from."""
    try:
        mine = to_text(from_text(mine))
    except BadInput:
        return theirs
    return tomlkit.dumps(_merged(*(tomlkit.parse(text).unwrap() for text in (base, mine, theirs))))


def _merged(base: Mapping[str, Any], mine: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name in {**theirs, **mine}:
        if isinstance(mine.get(name), dict) and isinstance(theirs.get(name), dict):
            settings[name] = _merged(base.get(name, {}), mine[name], theirs[name])
        else:
            settings[name] = (theirs if mine.get(name) == base.get(name) else mine).get(name)
    return {name: value for name, value in settings.items() if value is not None}


def to_text(plan: Plan) -> str:
    """Text that is settled as `plan` is: a stated target is written out, even if it is the default."""
    written = plan.model_dump(mode="json", exclude_defaults=True, exclude={"keep_threshold"})
    if not (plan.settled().keep_threshold or plan.target_specificity):
        written["target_sensitivity"] = plan.target_sensitivity
    return tomlkit.dumps({"name": plan.name} | written)


def _part(request: PageRequest, part: str, schema: type[Closed]) -> dict[str, str]:
    return {name: text for name in schema.model_fields if (text := request.typed(f"{part}.{name}").strip())}


def _subgroups(request: PageRequest) -> dict[str, Grouping]:
    subgroups = {}
    for row in range(GROUPINGS):
        column, values = request.typed(f"column-{row}").strip(), items(request.typed(f"values-{row}"))
        if bool(column) != bool(values) or column in subgroups:
            raise BadFields({f"column-{row}": "give each column once, with its levels or cut-points."})
        if column:
            try:
                subgroups[column] = _grouping(request.typed(f"split-{row}"), values)
            except BadInput as error:
                raise BadFields({f"values-{row}": str(error).replace("cut_points", "cut-points")}) from None
    return subgroups


def _grouping(split: str, values: list[str]) -> Grouping:
    if split == "levels" and all(re.fullmatch(r"-?[\d.]+", each) for each in values):
        raise BadInput(
            "these are numbers. Divide by Cut-points for bands, or by Numeric codes for exactly these values."
        )
    return checked(Grouping, {"cut_points" if split == "cut_points" else "levels": values})
