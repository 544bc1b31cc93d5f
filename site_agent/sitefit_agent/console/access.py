"""Who may use the console: someone at this machine who has the passcode that its command printed."""

import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

COOKIE = "sitefit_console"
IDLE_SECONDS = 3600
# A mapping's form has a box for each code of each input.
MAX_FORM_BYTES, MAX_FORM_BOXES = 1 << 20, 20_000

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self' data:; form-action 'self'; "
        "frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class RefusedForm:
    """What was typed into a form, and what is wrong by the name of each box, for the next page to show."""

    action: str = ""
    typed: Mapping[str, str] = field(default_factory=dict)
    faults: Mapping[str, str] = field(default_factory=dict)


def page_of(action: str) -> str:
    """A form posts to the address of its page, with one more part."""
    return action.rpartition("/")[0] or "/"


@dataclass
class Session:
    name: str
    last_used: float
    csrf: str = field(default_factory=secrets.token_urlsafe)
    notice: str = ""
    refused: RefusedForm = field(default_factory=RefusedForm)


class ConsoleAccess:
    """The passcode and the sessions, held in memory so that stopping the console ends them all.

    A browser sends a cookie to every port of a host. So the pages live under a random `root`, and the cookie
    goes only there, and never to another user's server on this machine.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        # 96 bits cannot be guessed, so attempts need no limit, and no one can lock the officer out.
        self.passcode = "-".join(secrets.token_hex(3) for _ in range(4))
        self.root = f"/{secrets.token_hex(8)}"
        self._clock = clock
        self._sessions: dict[str, Session] = {}

    def sign_in(self, name: str, passcode: str, unsent: RefusedForm | None = None) -> str | None:
        """The cookie of a new session, if the passcode is right."""
        if not same(passcode.strip(), self.passcode):
            return None
        cookie = secrets.token_urlsafe()
        self._sessions[cookie] = Session(name, self._clock(), refused=unsent or RefusedForm())
        return cookie

    def session(self, cookie: str) -> Session | None:
        session = self._sessions.get(cookie)
        if session is None or self._clock() - session.last_used > IDLE_SECONDS:
            return None
        session.last_used = self._clock()
        return session

    def sign_out(self, cookie: str) -> None:
        self._sessions.pop(cookie, None)


def same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
