"""One request for a page: who asks, what they typed, and how to answer."""

import hmac
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, TypeVar
from urllib.parse import quote, urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData, UploadFile

from sitefit.errors import BadFields, BadInput
from sitefit.reporting.forms import SIGNED_IN_AGAIN, in_plain_words, new_ticket, resendable
from sitefit.wording import capitalised
from sitefit_coordinator.api.routing import Address, BaseUrl
from sitefit_coordinator.coordinator import Coordinator
from sitefit_coordinator.dashboard import staleness
from sitefit_coordinator.dashboard.templating import templates
from sitefit_coordinator.identity.access import ANONYMOUS, Caller, Rule, allows
from sitefit_coordinator.refusals import Forbidden, status_of
from sitefit_coordinator.store.database import Database, Transaction
from sitefit_coordinator.store.tables import StudyRow
from sitefit_coordinator.studies import registry, results

POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

MAX_FIELDS = 2000

Schema = TypeVar("Schema", bound=BaseModel)


@dataclass
class Boxes:
    """What a page has drawn so far, so that a refusal can refill the right form and name its boxes."""

    in_sent_form: bool = False
    labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class PageRequest:
    """A request for a page, with its form. `error` is set when a refused form is shown again."""

    page_size: ClassVar = 50
    http: Request
    base_url: str = ""
    address: str = ""
    form: FormData = field(default_factory=FormData)
    error: BadInput | None = None
    precondition: Callable[[Transaction], None] | None = None
    boxes: Boxes = field(default_factory=Boxes)

    @property
    def caller(self) -> Caller:
        return getattr(self.http.state, "caller", ANONYMOUS)

    @property
    def coordinator(self) -> Coordinator:
        return self.http.app.state.coordinator

    @property
    def database(self) -> Database:
        database = self.coordinator.database
        return database.provided(self.precondition) if self.precondition else database

    @property
    def root(self) -> str:
        """The prefix under which a proxy serves the coordinator."""
        return self.http.scope.get("root_path", "")

    @property
    def csrf_token(self) -> str:
        """Derived from the session, so that any replica can check it."""
        return hmac.new(self.caller.secret.encode(), b"form", "sha256").hexdigest()

    @cached_property
    def bookkeeping(self) -> Mapping[str, object]:
        """Every form's hidden fields: whose it is, which drawing of it, and what had happened by then."""
        return {"csrf": self.csrf_token, "ticket": new_ticket(), "seen": getattr(self.http.state, "seen", 0)}

    @property
    def own_fields(self) -> list[tuple[str, str]]:
        return [(name, text) for name, text in resendable(self.form) if name != "seen"]

    @property
    def path(self) -> str:
        """Some proxies strip their prefix, and others pass it on."""
        return "/" + self.http.scope["path"].removeprefix(f"{self.root}/").lstrip("/")

    @property
    def is_cross_site(self) -> bool:
        headers = self.http.headers
        if "Sec-Fetch-Site" in headers:
            return headers["Sec-Fetch-Site"] not in ("same-origin", "none")
        own = self.coordinator.public_url or str(self.http.base_url)
        return "Origin" in headers and not f"{own}/".startswith(f"{headers['Origin']}/")

    @property
    def changes(self) -> Sequence[str]:
        return self.error.changes if isinstance(self.error, staleness.StaleForm) else ()

    @property
    def faults(self) -> Mapping[str, str]:
        return self.error.by_field if isinstance(self.error, BadFields) else {}

    @property
    def problems(self) -> list[tuple[str, str]]:
        """Each fault under its box's label, with that box's name. Ask once the form is drawn."""
        labels = self.boxes.labels
        return [
            (name, f"{labels[name]}: {words}")
            if name in labels
            else ("", capitalised(f"{name.replace('_', ' ')}: {words}" if name else words))
            for name, words in self.faults.items()
        ]

    def if_current(self, concern: staleness.Concern) -> "PageRequest":
        """Refuse a stale form now, before it is asked about, and again in the transaction that acts on it."""
        request, seen = self, self.typed("seen")
        if seen.isdecimal() and len(seen) < 10:
            fields = dict(self.own_fields) | self.http.path_params
            check = partial(staleness.check, concern=concern, fields=fields, seen=int(seen))
            with self.database.read() as tx:
                check(tx)
            request = replace(self, precondition=check)
        # The sign-in forms have no session to tie a token to, so they rest on the origin that browsers state.
        token = self.typed("csrf").encode(errors="replace")
        if not (self.caller is ANONYMOUS or hmac.compare_digest(token, self.csrf_token.encode())):
            raise Forbidden(SIGNED_IN_AGAIN)
        return request

    def enter_form(self, path: str) -> str:
        self.boxes.in_sent_form = bool(self.form) and self.path in (path, f"{path}/check")
        return ""

    def fault_at(self, name: str, label: str) -> str:
        """Note a box as it is drawn, and return what is wrong with it."""
        if not self.boxes.in_sent_form:
            return ""
        self.boxes.labels[name] = label.removesuffix(" (optional)")
        return capitalised(self.faults.get(name, ""))

    @property
    def offset(self) -> int:
        return self.number("offset")

    def may(self, rule: str) -> bool:
        """Whether to offer an action. The action's own guard decides whether it happens."""
        return allows(self.caller, Rule[rule])

    def query(self, name: str) -> str:
        return self.http.query_params.get(name, "")

    def number(self, name: str) -> int:
        given = self.query(name)
        return int(given) if given.isdecimal() and len(given) < 10 else 0

    def typed(self, name: str) -> str:
        value = self.form.get(name, "")
        return value.replace("\r\n", "\n") if isinstance(value, str) else ""

    def upload(self, if_none: str) -> UploadFile:
        upload = self.form.get("file")
        if not (isinstance(upload, UploadFile) and upload.filename):
            raise BadFields({"file": if_none})
        return upload

    def filled(self, schema: type[Schema]) -> Schema:
        """The form as one of the API's messages. An empty box takes the message's default."""
        typed = {name: self.typed(name) for name in schema.model_fields}
        return checked(schema, {name: text for name, text in typed.items() if text})

    def url(self, path: str, **query: object) -> str:
        given = urlencode({name: value for name, value in query.items() if value}, safe="@/")
        return self.root + quote(path, safe="/@") + (f"?{given}" if given else "")

    def render(self, template: str, **context: Any) -> str:
        return templates().get_template(template).render(request=self, url=self.url, **context)

    def page(self, template: str, *, status: int = 200, **context: Any) -> Response:
        status = status_of(self.error) if self.error else status
        return HTMLResponse(self.render(template, **context), status, {"Content-Security-Policy": POLICY})

    def study_tab(self, tx: Transaction, study: StudyRow, template: str, **context: Any) -> Response:
        outcome = registry.outcome_of(tx, study.plan.pinned)
        simulated = results.derived(tx, study).results.simulated_at()
        return self.page(template, study=study, outcome=outcome, simulated=simulated, **context)

    def confirm(self, question: str, consequence: str, *, button: str, back: str) -> Response:
        """Ask first. Saying yes sends the same form again, with `sure` set."""
        return self.page("confirm.html", title=question, consequence=consequence, button=button, back=back)

    def redirect(self, path: str, **query: object) -> Response:
        return RedirectResponse(self.url(path, **query), 303)

    def keep(self, response: Response, cookie: str, value: str, seconds: int) -> Response:
        """Set a cookie that no script can read. With no seconds to live, it is removed."""
        secure = self.base_url.startswith("https:")
        response.set_cookie(cookie, value, seconds, path=self.root or "/", secure=secure, httponly=True)
        return response


def checked(schema: type[Schema], fields: Mapping[str, Any]) -> Schema:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise BadFields(dict(map(_fault, reversed(error.errors())))) from None


def _fault(fault: Mapping[str, Any]) -> tuple[str, str]:
    return ".".join(part for part in fault["loc"] if isinstance(part, str)), in_plain_words(fault)


async def read_form(http: Request) -> FormData:
    return await http.form(max_files=1, max_fields=MAX_FIELDS)


async def _page_request(http: Request, base_url: BaseUrl, address: Address) -> PageRequest:
    if http.method != "POST":
        return PageRequest(http, base_url, address)
    request = PageRequest(http, base_url, address, await read_form(http))
    if request.is_cross_site:
        raise Forbidden("This form came from another site. Open it in the dashboard, and send it from there.")
    return request


ThisRequest = Annotated[PageRequest, Depends(_page_request)]
