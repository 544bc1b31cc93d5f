"""Who is calling, and what they may do. What a study's state allows is decided elsewhere."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Literal

from sqlalchemy import ColumnElement, Select, bindparam, or_, select, true
from sqlalchemy.orm import aliased

from sitefit.domain.schema import NAME_PATTERN, digest_of
from sitefit.protocol.task import State
from sitefit.rest.people import Role
from sitefit_coordinator.refusals import Forbidden, NotFound, Unauthenticated
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import (
    InvitationRow,
    MemberRow,
    PlanRow,
    SecretKind,
    SecretRow,
    SiteRow,
    StudyRow,
    TaskRow,
    UserRow,
)

CallerRole = Role | Literal["site", "invited", "anonymous"]


@dataclass(frozen=True)
class Caller:
    """The user or site that made a request.

    `id` is the user's or the site's, and `secret` the digest of the credential that said so.
    """

    role: CallerRole
    name: str = ""
    id: str = ""
    secret: str = ""

    @property
    def actor(self) -> str:
        """The name in the audit trail. No user's name has a space, so no site can pass for one."""
        return f"site {self.name}" if self.role in ("site", "invited") else self.name


ANONYMOUS = Caller("anonymous")


class Rule(StrEnum):
    PUBLIC = "anyone"
    INVITED = "the holder of an invitation"
    SITE = "a site's agent"
    PERSON = "a signed-in person"
    LEAD = "a lead or an admin"
    ADMIN = "an admin"
    STUDY_MEMBER = "a member of the study, or an admin"
    STUDY_LEAD = "a lead who is a member of the study, or an admin"
    STUDY_RESULTS = "a member of the study, an admin, or a site that has results in it"


_PEOPLE: set[CallerRole] = {"admin", "lead", "viewer"}
_ROLES: dict[Rule, set[CallerRole]] = {
    Rule.PUBLIC: {*_PEOPLE, "site", "invited", "anonymous"},
    Rule.INVITED: {"invited"},
    Rule.SITE: {"site"},
    Rule.PERSON: _PEOPLE,
    Rule.LEAD: {"admin", "lead"},
    Rule.ADMIN: {"admin"},
    Rule.STUDY_MEMBER: _PEOPLE,
    Rule.STUDY_LEAD: {"admin", "lead"},
    Rule.STUDY_RESULTS: {*_PEOPLE, "site"},
}
STUDY_RULES = frozenset({Rule.STUDY_MEMBER, Rule.STUDY_LEAD, Rule.STUDY_RESULTS})


def allows(caller: Caller, rule: Rule) -> bool:
    """By role alone: a study's rules also need membership, which `authorise` checks."""
    return caller.role in _ROLES[rule]


def authorise(tx: Transaction, caller: Caller, rule: Rule, study: str = "") -> None:
    if not allows(caller, rule):
        if caller.role != "anonymous":
            raise Forbidden(f"Only {rule} may do this. Ask the coordinator's admin.")
        raise Unauthenticated(_NOT_ACCEPTED.get(rule, _NOT_ACCEPTED[Rule.PERSON]))
    if rule in STUDY_RULES:
        find_study(tx, caller, study)


_NOT_ACCEPTED = {
    Rule.PERSON: "The token is absent, wrong or no longer valid. Run `sitefit login`, or set SITEFIT_TOKEN.",
    Rule.SITE: "The coordinator does not accept this site's token. Ask its admin for a new invitation.",
    Rule.INVITED: "This invitation is unknown, or a newer one has replaced it. Ask the admin for a new one.",
}


def visible_studies(caller: Caller) -> ColumnElement[bool]:
    """A study that shows figures from another is seen only by those who may see both."""
    if caller.role == "admin":
        return true()
    own: Select[str]
    if caller.role == "site":
        released = (TaskRow.site_id == caller.id, TaskRow.releases.any(), TaskRow.state != State.REFUSED)
        own = select(TaskRow.study_id).where(*released)
    else:
        own = select(MemberRow.study_id).where(MemberRow.user_id == caller.id)
    source = aliased(StudyRow)
    closed = select(PlanRow.study_id).join(source, source.name == PlanRow.validated_in)
    return StudyRow.id.in_(own) & StudyRow.id.not_in(closed.where(source.id.not_in(own)))


@lru_cache(maxsize=1024)
def _study_named(caller: Caller) -> Select[StudyRow]:
    """Building this query takes several times as long as running it."""
    return select(StudyRow).where(StudyRow.name == bindparam("name"), visible_studies(caller))


def find_study(tx: Transaction, caller: Caller, name: str) -> StudyRow:
    if re.fullmatch(NAME_PATTERN, name) and (study := tx.scalar(_study_named(caller), {"name": name})):
        return study
    raise NotFound(
        f'There is no study named "{name}" that you may see. '
        "`sitefit study list` shows yours; a study's lead can add you to it."
    )


def secret_digest(secret: str) -> str:
    """Secrets are 256 random bits, so a fast hash is as safe as a slow one."""
    return digest_of(secret.encode(errors="replace"))


def is_live(now: float | ColumnElement[float]) -> ColumnElement[bool]:
    return or_(SecretRow.expires_at.is_(None), SecretRow.expires_at > now)


_HOLDER = (
    select(UserRow.role, UserRow.name, UserRow.id)
    .join_from(SecretRow, UserRow)
    .where(SecretRow.digest == bindparam("digest"), SecretRow.kind == bindparam("kind"))
    .where(is_live(bindparam("now")), ~UserRow.disabled)
)


def identify_person(tx: Transaction, secret: str, kind: SecretKind) -> Caller:
    digest = secret_digest(secret)
    user = tx.execute(_HOLDER, {"digest": digest, "kind": kind, "now": tx.now}).first()
    return Caller(user.role, user.name, user.id, digest) if user else ANONYMOUS


def identify_bearer(tx: Transaction, secret: str) -> Caller:
    """A person's API token, a site's token or an invitation.

    People come first: a site chooses its own digest, and must not be able to take another's place by it.
    """
    if not secret:
        return ANONYMOUS
    if (person := identify_person(tx, secret, "token")) is not ANONYMOUS:
        return person
    digest = secret_digest(secret)
    if site := tx.scalar(select(SiteRow).where(SiteRow.token_digest == digest)):
        return Caller("site", site.name, site.id, digest)
    if invitation := tx.scalar(select(InvitationRow).where(InvitationRow.digest == digest)):
        return Caller("invited", invitation.site.name, invitation.site_id, digest)
    return ANONYMOUS
