"""The coordinator's API, from Python. Models, results and pandas are imported only when needed."""

import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sitefit import profile
from sitefit.client import Answer, Connection, Unreachable
from sitefit.domain.schema import Closed
from sitefit.errors import BadInput
from sitefit.files import read_toml, validated
from sitefit.protocol.exchange import ImportOutcome
from sitefit.protocol.plan import Plan
from sitefit.protocol.task import MAX_POLL_SECONDS
from sitefit.rest.people import (
    MAX_PAGE,
    AuditEntry,
    IssuedToken,
    NewLink,
    NewToken,
    NewUser,
    Page,
    PasswordChange,
    Role,
    SignIn,
    SignInLink,
    Token,
    User,
    UserChange,
    Webhook,
)
from sitefit.rest.registry import (
    IssuedInvitation,
    NamedSite,
    NewInvitation,
    PublishedModel,
    SiteSummary,
    check_publishable,
)
from sitefit.rest.study import Amendment, PlanCheck, Progress, Rerun, SiteChoice, Study, StudySummary
from sitefit.route import Route

if TYPE_CHECKING:
    import pandas as pd

    from sitefit.models.model import Model
    from sitefit.results.schema import Results

OUTAGE_SECONDS = 300

PlanSource = Plan | Mapping[str, Any] | Path | str
Choice = str | Sequence[str] | None
Request = TypeVar("Request", bound=Closed)

REPORT_SECONDS = 300


class Client(Connection):
    """A client for people. `url` and `token` default to SITEFIT_URL and SITEFIT_TOKEN, or the saved login.

    A refusal raises `Rejected`, and a coordinator that does not answer raises `Unreachable`.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, route: Route | None = None
    ) -> None:
        chosen = profile.resolve(url, token)
        super().__init__(chosen.url, chosen.token, route=route or chosen.route)

    # Models

    def publish(self, model: "Model | Path | str") -> PublishedModel:
        from sitefit.models.model import Model

        model = model if isinstance(model, Model) else Model.load(model)
        check_publishable(model)
        return self.call(PublishedModel, "POST", "models", model.without_codings().to_bytes())

    def models(self) -> list[PublishedModel]:
        return self._all(PublishedModel, "models")

    def model(self, reference: str) -> PublishedModel:
        return self.call(PublishedModel, "GET", _path("models", reference))

    def pull(self, reference: str) -> "Model":
        from sitefit.models.model import Model

        return Model.from_bytes(self.send("GET", _path("models", reference, "file")), source=reference)

    # Sites

    def sites(self) -> list[SiteSummary]:
        return self._all(SiteSummary, "sites")

    def invite(self, site: str, *, days: float | None = None, offline: bool = False) -> str:
        """Return what the site gives to `sitefit agent join`. An `offline` site works by files."""
        return self.invitation(site, days=days, offline=offline).invitation

    def invitation(self, site: str, *, days: float | None = None, offline: bool = False) -> IssuedInvitation:
        """As `invite`, with its expiry."""
        request = _request(NewInvitation, site=site, days=days, offline=offline)
        return self.call(IssuedInvitation, "POST", "sites/invitations", request)

    def export_site(self, site: str) -> bytes:
        """The signed study file of a site with no network, for `sitefit agent import`."""
        return self.send("POST", "sites/study-files", _request(NamedSite, site=site))

    def import_site(self, content: bytes) -> ImportOutcome:
        """Take in the return file that `sitefit agent export` wrote."""
        return self.call(ImportOutcome, "POST", "sites/return-files", content)

    def revoke_site(self, site: str) -> SiteSummary:
        return self.call(SiteSummary, "POST", "sites/revocations", _request(NamedSite, site=site))

    # Studies

    def check(self, plan: PlanSource) -> PlanCheck:
        return self.call(PlanCheck, "POST", "plan-checks", _plan(plan))

    def submit(self, plan: PlanSource) -> Progress:
        """`plan` is a `Plan`, its fields, or the path of a TOML file."""
        return self.call(Progress, "POST", "studies", _plan(plan))

    def studies(self, *, model: str | None = None) -> list[StudySummary]:
        return self._all(StudySummary, "studies", model=model)

    def study(self, name: str) -> Study:
        return self.call(Study, "GET", _path("studies", name))

    def status(self, name: str, *, cursor: str | None = None, wait: float = 0) -> Progress:
        """With an earlier answer's `cursor`, wait up to `wait` seconds for a change."""
        query = {"cursor": cursor, "wait": wait}
        return self.call(Progress, "GET", _path("studies", name, "status"), query=query, wait=wait)

    def wait(
        self, name: str, *, timeout: float = math.inf, on_change: Callable[[Progress], object] | None = None
    ) -> Progress:
        """Return once every task has ended or is held, or with `settled` false after `timeout` seconds.

        A coordinator that restarts in the meantime is waited for.
        """
        deadline, progress, heard = time.monotonic() + timeout, self.status(name), time.monotonic()
        while True:
            if on_change:
                on_change(progress)
            if progress.settled or (left := deadline - time.monotonic()) <= 0:
                return progress
            try:
                progress = self.status(name, cursor=progress.cursor, wait=min(left, MAX_POLL_SECONDS))
                heard = time.monotonic()
            except Unreachable:
                if time.monotonic() - heard > OUTAGE_SECONDS:
                    raise
                time.sleep(1)

    def results(
        self,
        name: str,
        *,
        site: Choice = None,
        model: Choice = None,
        method: Choice = None,
        metric: Choice = None,
        plan: int | None = None,
    ) -> "Results":
        """Each filter takes one name or several. `plan` chooses an earlier plan of an amended study."""
        from sitefit.results.export import from_json

        query = {"site": site, "model": model, "method": method, "metric": metric, "plan": plan}
        return from_json(self.send("GET", _path("studies", name, "results"), query=query))

    def results_frame(self, name: str, **filters: Any) -> "pd.DataFrame":
        """As `results`, with one row for each estimate."""
        import pandas as pd

        from sitefit.results.export import COLUMNS, tidy_rows

        return pd.DataFrame(tidy_rows(self.results(name, **filters)), columns=list(COLUMNS))

    def release(self, name: str, digest: str) -> bytes:
        return self.send("GET", _path("studies", name, "releases", digest))

    def cancel(self, name: str, *, site: str | None = None) -> Progress:
        return self._change(name, "cancel", _request(SiteChoice, site=site))

    def retry(self, name: str, *, site: str | None = None) -> Progress:
        return self._change(name, "retry", _request(SiteChoice, site=site))

    def rerun(self, name: str, *, site: str, reason: str) -> Progress:
        return self._change(name, "rerun", _request(Rerun, site=site, reason=reason))

    def add_site(self, name: str, site: str) -> Progress:
        return self._change(name, "sites", _request(NamedSite, site=site))

    def amend(self, plan: PlanSource, *, reason: str) -> Progress:
        """Replace the plan of the study that `plan` names."""
        amendment = _request(Amendment, plan=_plan(plan), reason=reason)
        return self._change(amendment.plan.name, "amendments", amendment)

    def proceed(self, name: str) -> Progress:
        return self._change(name, "proceed")

    def lock(self, name: str) -> Progress:
        return self._change(name, "lock")

    def archive(self, name: str) -> bytes:
        """A locked study's zip file, which `sitefit.archive.Archive` reads."""
        return self.send("GET", _path("studies", name, "archive"))

    def report(self, name: str, format: str = "html", *, plan: int | None = None) -> bytes:
        """The study's report as "html", "pdf" or "docx", or its results as "csv" or "json"."""
        return self.send(
            "GET",
            _path("studies", name, "report"),
            query={"format": format, "plan": plan},
            wait=REPORT_SECONDS,
        )

    def members(self, name: str) -> list[User]:
        return self._all(User, _path("studies", name, "members"))

    def add_member(self, name: str, user: str) -> None:
        self.do("PUT", _path("studies", name, "members", user))

    def remove_member(self, name: str, user: str) -> None:
        self.do("DELETE", _path("studies", name, "members", user))

    # People

    def me(self) -> User:
        return self.call(User, "GET", "me")

    def change_password(self, password: str, *, current: str = "") -> None:
        self.do("PUT", "me/password", _request(PasswordChange, password=password, current=current))

    def sign_in_link(self, next: str = "/", *, user: str | None = None) -> str:
        """A link that signs one browser in, and opens the page at the path `next`."""
        return self.call(SignInLink, "POST", "sign-in-links", _request(NewLink, next=next, user=user)).url

    def log_out(self) -> None:
        """Revoke this client's token."""
        self.do("POST", "logout")

    def users(self) -> list[User]:
        return self._all(User, "users")

    def add_user(self, name: str, role: Role, *, password: str | None = None) -> User:
        return self.call(User, "POST", "users", _request(NewUser, name=name, role=role, password=password))

    def change_user(
        self,
        name: str,
        *,
        role: Role | None = None,
        disabled: bool | None = None,
        password: str | None = None,
    ) -> User:
        change = _request(UserChange, role=role, disabled=disabled, password=password)
        return self.call(User, "PATCH", _path("users", name), change)

    def tokens(self) -> list[Token]:
        return self._all(Token, "tokens")

    def create_token(
        self, label: str = "API", *, days: float | None = None, user: str | None = None
    ) -> IssuedToken:
        return self.call(IssuedToken, "POST", "tokens", _request(NewToken, label=label, days=days, user=user))

    def rotate_token(self, token_id: str) -> IssuedToken:
        return self.call(IssuedToken, "POST", _path("tokens", token_id, "rotation"))

    def revoke_token(self, token_id: str) -> None:
        self.do("DELETE", _path("tokens", token_id))

    # Operations

    def audit(self, *, subject: str | None = None) -> list[AuditEntry]:
        return self._all(AuditEntry, "audit", subject=subject)

    def webhook(self) -> str | None:
        return self.call(Webhook, "GET", "webhook").url

    def set_webhook(self, url: str | None) -> None:
        self.do("PUT", "webhook", _request(Webhook, url=url))

    def _change(self, name: str, action: str, request: Closed | None = None) -> Progress:
        return self.call(Progress, "POST", _path("studies", name, action), request)

    def _all(self, item: type[Answer], path: str, **query: str | None) -> list[Answer]:
        items: list[Answer] = []
        offset: int | None = 0
        while offset is not None:
            schema: type[Page[Answer]] = Page[item]  # type: ignore[valid-type]
            page = self.call(schema, "GET", path, query={**query, "limit": MAX_PAGE, "offset": offset})
            items += page.items
            offset = page.next_offset
        return items


def log_in(url: str, name: str, password: str, *, route: Route | None = None) -> IssuedToken:
    """Exchange a password for a token."""
    with Connection(url, route=route) as connection:
        return connection.call(IssuedToken, "POST", "login", _request(SignIn, name=name, password=password))


def _plan(source: PlanSource) -> Plan:
    if isinstance(source, Plan):
        return source
    return (
        validated(Plan, source, source="The plan") if isinstance(source, Mapping) else read_toml(source, Plan)
    )


def _request(schema: type[Request], **fields: Any) -> Request:
    return validated(schema, fields, source="The request")


def _path(*segments: str) -> str:
    """Names stay in their own segment, so none can lead to another route."""
    if odd := [
        segment for segment in segments if not re.fullmatch(r"[A-Za-z0-9][\w.@+'-]*", segment, re.ASCII)
    ]:
        raise BadInput(f"{odd[0]!r} is not a name: one has letters, digits, dots, dashes and underscores.")
    return "/".join(segments)
