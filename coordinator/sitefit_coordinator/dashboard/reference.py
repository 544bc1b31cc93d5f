"""The API's reference, rendered from its OpenAPI description."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from fastapi import Response
from markupsafe import Markup, escape

from sitefit.web import download
from sitefit_coordinator.api.openapi import openapi
from sitefit_coordinator.dashboard.page_request import ThisRequest
from sitefit_coordinator.dashboard.routing import PageRouter
from sitefit_coordinator.identity.access import Rule

pages = PageRouter("/reference")

_LIMITS = {
    "minimum": "at least {:,.12g}",
    "exclusiveMinimum": "above {:,.12g}",
    "maximum": "at most {:,.12g}",
    "exclusiveMaximum": "below {:,.12g}",
    "maxLength": "up to {} characters",
    "maxItems": "up to {} items",
}


@pages.get("", Rule.PERSON)
def reference_page(request: ThisRequest) -> Response:
    document = openapi(request.http.app)
    groups = defaultdict(list)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            groups[operation["tags"][0]].append((method.upper(), path, operation))
    return request.page(
        "reference.html",
        # People's calls come before the ones that only agents make.
        groups=sorted(groups.items(), key=lambda group: group[0] == "agent"),
        schemas=document["components"]["schemas"],
        type_of=_type_of,
        limits_of=_limits_of,
    )


@pages.get("/openapi.json", Rule.PERSON)
def description_file(request: ThisRequest) -> Response:
    return download(json.dumps(openapi(request.http.app), indent=2), "application/json", "openapi.json")


def _type_of(schema: Mapping[str, Any]) -> Markup:
    if "$ref" in schema:
        return Markup('<a href="#schema-{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return Markup(" or ").join(map(_type_of, choices))
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else []):
        return Markup(" | ").join(Markup("<code>{}</code>").format(value) for value in values)
    if "prefixItems" in schema:
        return Markup("[{}]").format(Markup(", ").join(map(_type_of, schema["prefixItems"])))
    if "items" in schema:
        return Markup("list of {}").format(_type_of(schema["items"]))
    for value in (schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()):
        if isinstance(value, Mapping):
            return Markup("map of {}").format(_type_of(value))
    return escape(schema.get("format") or schema.get("type", "anything"))


def _limits_of(schema: Mapping[str, Any]) -> str:
    parts = (schema, *schema.get("anyOf", ()))
    said = [words.format(part[key]) for part in parts for key, words in _LIMITS.items() if key in part]
    if schema.get("default") not in (None, "", [], {}):
        said.append(f"default {json.dumps(schema['default'])}")
    return ", ".join(said)
