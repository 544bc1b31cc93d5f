"""The console's pages for the audit log and the governance pack."""

from http import HTTPStatus
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from sitefit.files import validated
from sitefit.reporting.formats import MEDIA_TYPES, rendered
from sitefit.web import download
from sitefit_agent.consent import audit_report, audit_words, governance_pack, pending
from sitefit_agent.consent.audit_report import HashCheck, LogFilter
from sitefit_agent.console.page_request import Reader
from sitefit_agent.store import audit

AUDIT_PAGE = 100

router = APIRouter()


def _filter(http: Request) -> LogFilter:
    given = {
        name: text for name in LogFilter.model_fields if (text := http.query_params.get(name, "").strip())
    }
    return validated(LogFilter, given, source="The filter")


Wanted = Annotated[LogFilter, Depends(_filter)]


@router.get("/audit")
def audit_log(request: Reader, wanted: Wanted, before: int | None = None, hash: str = "") -> Response:
    with request.open_site() as site:
        entries, digest = audit.entries(site.state), audit_report.pasted_hash(hash)
        found = list(filter(wanted.keeps, reversed(entries)))
        earlier = [entry for entry in found if before is None or entry.number < before]
        events = {entry.event for entry in entries} | {wanted.event}
        return request.page(
            site,
            "audit.html",
            header=audit_report.HEADER,
            rows=list(map(audit_report.row, earlier[:AUDIT_PAGE])),
            has_more=len(earlier) > AUDIT_PAGE,
            found=len(found),
            verified=audit.verify(site.state),
            wanted=wanted,
            query=urlencode(wanted.model_dump(exclude_defaults=True)),
            studies=_options({entry.study for entry in entries} | {wanted.study}),
            people=_options({entry.actor for entry in entries} | {wanted.who}),
            events={"": "Any"} | {key: name for key, name in audit_words.EVENTS.items() if key in events},
            hash=hash,
            checked=hash and (audit_report.check_hash(site, digest) if isinstance(digest, str) else digest),
        )


def _options(names: set[str]) -> dict[str, str]:
    return {name: name or "Any" for name in sorted(names | {""}, key=str.casefold)}


@router.get("/audit.{format}")
def saved_log(request: Reader, wanted: Wanted, format: Literal["pdf", "html", "csv", "json"]) -> Response:
    with request.open_site() as site:
        name = f"{site.name}-audit-log{'-filtered' if wanted.in_words else ''}-{audit.now()[:10]}.{format}"
        return download(audit_report.saved(site, wanted, format), MEDIA_TYPES[format], name)


@router.get("/audit/{number}")
def audit_entry(request: Reader, number: int) -> Response:
    with request.open_site() as site:
        if (entry := audit.by_number(site.state, number)) is None:
            raise HTTPException(HTTPStatus.NOT_FOUND, "The log has no such entry.")
        digest = entry.details.get("digest", "")
        facts = dict(zip(audit_report.HEADER[1:], audit_report.row(entry)[1:], strict=True)) | {
            f"Digest of the {audit_words.digest_name(entry).lower()}": digest,
            "Hash of this entry": audit_report.hash_of(entry),
            "Hash of the one before": entry.previous,
        }
        return request.page(
            site,
            "entry.html",
            entry=entry,
            facts=[(name, value) for name, value in facts.items() if value],
            is_release=any(each.digest == digest for each in pending.deliveries(site, entry.study)),
        )


@router.get("/governance")
def governance(request: Reader, words: str = "", hash: str = "") -> Response:
    with request.open_site() as site:
        if site.readable_policy()[1]:
            return request.page(site, "governance.html", pack=None)
        pack, digest = governance_pack.governance_pack(site), audit_report.pasted_hash(hash)
        now = governance_pack.fingerprint(pack.sections)
        return request.page(
            site,
            "governance.html",
            pack=pack,
            words=words.strip(),
            sections=governance_pack.mentioning(pack.sections, words.strip()),
            hash=hash,
            checked=hash and (_compared(digest, now) if isinstance(digest, str) else digest),
        )


def _compared(given: str, now: str) -> HashCheck:
    if given == now:
        return HashCheck(True, "That pack still holds", "Every section is as it was when that one was saved.")
    return HashCheck(
        False,
        "That is not this pack's fingerprint",
        "If it came from an earlier pack, then the policy, a connection, a dataset's place or the version of "
        "sitefit has changed what the pack says. Read it again. The log's hash is checked on its own page.",
    )


@router.get("/governance.{format}")
def saved_pack(request: Reader, format: Literal["pdf", "docx", "html"]) -> Response:
    with request.open_site() as site:
        name = f"{site.name}-governance-pack-{audit.now()[:10]}.{format}"
        return download(rendered(governance_pack.governance_pack(site), format), MEDIA_TYPES[format], name)
