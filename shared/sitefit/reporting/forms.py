"""What the dashboard's forms and the console's share: a form that is sent twice acts once.

Each form that is drawn carries a random ticket. The first post of a ticket with given fields is acted on, and
its answer is kept. A repeat, from a double click or a reload, waits for that answer and gets the same.
"""

import hmac
import json
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import anyio
from cryptography.fernet import Fernet
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.responses import RedirectResponse, Response

from sitefit.domain.schema import digest_of
from sitefit.errors import BadInput
from sitefit.files import describe

KEPT_SECONDS = 15 * 60
_PATIENCE_SECONDS = 60
# With no session there is nowhere to keep a page, so the browser keeps it for its Back button.
KEPT_BY_THE_BROWSER = {"Cache-Control": "private, no-cache"}
NOT_KEPT = (
    f"This page answered a form, and was kept for {KEPT_SECONDS // 60} minutes, for that sign-in only. "
    "Nothing has been sent again."
)
SIGNED_IN_AGAIN = (
    "That attempt did nothing, because you had signed in again since the form was opened. "
    "Check it, and send it again."
)
_OF_ONE_ATTEMPT = ("csrf", "ticket", "seen", "sure")
_NOT_RESENT = ("csrf", "ticket", "sure", "password", "current", "repeated", "token")

_PLAIN_FAULTS = {
    "missing": "this is required.",
    "string_too_short": "use at least {min_length} characters.",
    "string_too_long": "use at most {max_length} characters.",
    "too_long": "give at most {max_length}.",
    "float_parsing": "give a number in digits, with a point for any decimals.",
    "int_parsing": "give a whole number, in digits.",
    "greater_than": "give a number above {gt:g}.",
    "greater_than_equal": "give {ge:g} or more.",
    "less_than": "give a number below {lt:g}.",
    "less_than_equal": "give {le:g} or less.",
    "multiple_of": "give a multiple of {multiple_of:g}.",
    "date_from_datetime_parsing": "give a date, as YYYY-MM-DD.",
}


def in_plain_words(fault: Mapping[str, Any]) -> str:
    """One of pydantic's faults, to stand after the label of its box."""
    if words := _PLAIN_FAULTS.get(fault["type"]):
        return words.format(**fault.get("ctx", {}))
    return describe({**fault, "loc": ()})


def resendable(form: FormData) -> list[tuple[str, str]]:
    """What a page may hold of a form, to be sent again: no secret, no file, and no earlier yes."""
    return [
        (name, text) for name, text in form.multi_items() if isinstance(text, str) and name not in _NOT_RESENT
    ]


def new_ticket() -> str:
    return secrets.token_hex(16)


class AnswerStore(Protocol):
    """Sealed answers by name, each kept for `KEPT_SECONDS`."""

    def claim(self, name: str) -> bool:
        """True for the one caller that is to act. Until it has, the name's answer is empty."""

    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, sealed: bytes | None) -> None:
        """With no answer, the claim is given up."""


@dataclass(frozen=True)
class SentForms:
    """One session's answers. They can hold a new token, so its cookie, which no store has, seals them."""

    store: AnswerStore
    cookie: str

    async def key_of(self, path: str, form: FormData) -> str:
        fields = [(name, await _content(value)) for name, value in form.multi_items()]
        return self._keyed(json.dumps([path, fields])).hex()[:32]

    async def once(self, path: str, form: FormData, act: Callable[[], Awaitable[Response]]) -> Response:
        """A refusal changed nothing, so it is not kept, and the same form can be tried again."""
        key = await self.key_of(path, form)
        name = self._name(key)
        while not await run_in_threadpool(self.store.claim, name):
            if earlier := await self.answer(key):
                return earlier
        sealed = None
        try:
            response = await act()
            if response.status_code < 400:
                sealed = self._seal(key, response)
            return response
        finally:
            await run_in_threadpool(self.store.put, name, sealed)

    async def answer(self, key: str) -> Response | None:
        """The answer that is kept, once any post that is still being acted on has finished."""
        with anyio.move_on_after(_PATIENCE_SECONDS):
            while (sealed := await run_in_threadpool(self.store.get, self._name(key))) == b"":
                await anyio.sleep(0.05)
            return self._open(key, sealed) if sealed else None
        raise BadInput(
            "This form has been sent already, and has no answer yet. Look at whether it took effect, "
            "before you send it from a fresh page."
        )

    async def once_at_own_address(
        self, path: str, form: FormData, act: Callable[[], Awaitable[Response]], prefix: str
    ) -> Response:
        """Keep a page and redirect to it, so that Reload and Back send nothing again. `answer` gives it.

        Once the same request goes through, from any drawing of its form, pages that refused it lead there.
        """
        asked = FormData([(name, value) for name, value in form.multi_items() if name not in _OF_ONE_ATTEMPT])
        list_name = self._name(f"undone {await self.key_of(path, asked)}")
        return await run_in_threadpool(self._keep, await self.once(path, form, act), prefix, list_name)

    def _keep(self, response: Response, prefix: str, list_name: str) -> Response:
        undone, onward = (self.store.get(list_name) or b"").decode().split(), response
        if "Location" not in response.headers:
            key = new_ticket()
            self.store.put(self._name(key), self._seal(key, response))
            onward = RedirectResponse(f"{prefix}/sent/{key}", 303)
            if response.status_code >= 400:
                self.store.put(list_name, " ".join([*undone, key]).encode())
        if undone and response.status_code < 400:
            instead = RedirectResponse(onward.headers["Location"], 303)
            for key in undone:
                self.store.put(self._name(key), self._seal(key, instead))
            self.store.put(list_name, None)
        return onward

    def _seal(self, key: str, response: Response) -> bytes:
        head = json.dumps([response.status_code, response.headers.items()]).encode()
        return self._cipher(key).encrypt(head + b"\n" + response.body)

    def _open(self, key: str, sealed: bytes) -> Response:
        head, _, body = self._cipher(key).decrypt(sealed).partition(b"\n")
        status, headers = json.loads(head)
        return Response(body, status, dict(headers))

    def _name(self, key: str) -> str:
        return self._keyed(f"name {key}").hex()

    def _cipher(self, key: str) -> Fernet:
        return Fernet(urlsafe_b64encode(self._keyed(f"cipher {key}")))

    def _keyed(self, text: str) -> bytes:
        return hmac.digest(self.cookie.encode(errors="replace"), text.encode(), "sha256")


async def _content(value: str | UploadFile) -> str:
    if isinstance(value, str):
        return value
    content = await value.read()
    await value.seek(0)
    return digest_of(content)
