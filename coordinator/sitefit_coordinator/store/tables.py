"""The tables. Times are seconds since 1970, and no token or password is stored but as a digest."""

import secrets
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache
from typing import ClassVar, Literal, TypeVar, overload

from sqlalchemy import BigInteger, Double, Enum, ForeignKey, MetaData, String, UniqueConstraint, false
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from sitefit.domain.codes import Code
from sitefit.domain.schema import Closed
from sitefit.protocol.plan import PinnedPlan
from sitefit.protocol.task import State
from sitefit.rest.people import Role
from sitefit.rest.registry import SiteState

SecretKind = Literal["token", "session", "link"]
Message = TypeVar("Message", bound=Closed)


def new_id() -> str:
    return secrets.token_hex(16)


@overload
def moment(seconds: float) -> datetime: ...
@overload
def moment(seconds: float | None) -> datetime | None: ...
def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(int(seconds), UTC)


def as_message(schema: type[Message], row: "BaseRow", **derived: object) -> Message:
    """A row as the API gives it. Each field of `schema` is `derived`, or else is the column of its name."""
    columns = {name: getattr(row, name) for name in schema.model_fields if name not in derived}
    times = {name: moment(value) for name, value in columns.items() if isinstance(value, float)}
    return schema.model_validate(columns | times | derived)


def _as_text(members: type[StrEnum]) -> Enum:
    """A plain text column, so that a new member needs no migration."""
    return Enum(
        members, native_enum=False, length=64, values_callable=lambda each: [str(one) for one in each]
    )


class BaseRow(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {float: Double, State: _as_text(State), Code: _as_text(Code)}


class RowWithId(BaseRow):
    __abstract__ = True
    id: Mapped[str] = mapped_column(primary_key=True, default=new_id, sort_order=-1)


class UserRow(RowWithId):
    __tablename__ = "users"
    name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[Role] = mapped_column(String)
    password_hash: Mapped[str | None]
    oidc_subject: Mapped[str | None] = mapped_column(unique=True)
    disabled: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[float]


class SecretRow(RowWithId):
    """A person's API token, browser session or sign-in link."""

    __tablename__ = "secrets"
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id"), index=True)
    kind: Mapped[SecretKind] = mapped_column(String)
    digest: Mapped[str] = mapped_column(unique=True)
    label: Mapped[str]
    created_at: Mapped[float]
    expires_at: Mapped[float | None]
    user: Mapped[UserRow] = relationship(lazy="joined")


class AttemptRow(RowWithId):
    """A recent try at a password, counted against a name or an address."""

    __tablename__ = "sign_in_attempts"
    key: Mapped[str] = mapped_column(index=True)
    at: Mapped[float]


class SentFormRow(BaseRow):
    """The sealed answer to a form. It is empty while the form is being acted on."""

    __tablename__ = "sent_forms"
    name: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[float]
    answer: Mapped[bytes]


class SiteRow(RowWithId):
    """A site. If it works `by_file`, `token_digest` is its public key, which is no token's digest.

    `hung_up` is set when its agent drops a long poll, as one that is stopped does, until it polls again.
    """

    __tablename__ = "sites"
    name: Mapped[str]
    key: Mapped[str] = mapped_column(unique=True)
    state: Mapped[SiteState] = mapped_column(String)
    token_digest: Mapped[str | None] = mapped_column(unique=True)
    last_seen: Mapped[float | None]
    version: Mapped[str | None]
    holder: Mapped[str | None]
    by_file: Mapped[bool] = mapped_column(default=False)
    file_sent_at: Mapped[float | None]
    file_taken_at: Mapped[float | None]
    hung_up: Mapped[bool] = mapped_column(default=False, server_default=false())
    invitation: Mapped["InvitationRow | None"] = relationship(viewonly=True)


class InvitationRow(BaseRow):
    """A site's latest invitation. `redeemed_for` is the digest of the token that it admitted.

    For a site that will work by file, both are public keys, so neither admits a call over the network.
    """

    __tablename__ = "invitations"
    site_id: Mapped[str] = mapped_column(ForeignKey("sites.id"), primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    expires_at: Mapped[float]
    redeemed_for: Mapped[str | None]
    site: Mapped[SiteRow] = relationship(lazy="joined")


class FileRow(BaseRow):
    """A model file. The fits of a multi-site model without each site are files with no version."""

    __tablename__ = "model_files"
    digest: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class ModelRow(BaseRow):
    __tablename__ = "models"
    name: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    digest: Mapped[str] = mapped_column(ForeignKey("model_files.digest"), unique=True)
    description: Mapped[bytes]


class StudyRow(RowWithId):
    """A study.

    `edition` changes whenever the results might. `awaited_sites` is set until the models are developed.
    """

    __tablename__ = "studies"
    name: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[float] = mapped_column(index=True)
    edition: Mapped[str] = mapped_column(default=new_id)
    development_id: Mapped[str | None] = mapped_column(ForeignKey("studies.id"), index=True)
    awaited_sites: Mapped[str | None]
    locked_at: Mapped[float | None]
    locked_by: Mapped[str | None]
    alerts_due: Mapped[bool] = mapped_column(default=False, index=True)
    development: Mapped["StudyRow | None"] = relationship(remote_side="StudyRow.id", back_populates="sequel")
    sequel: Mapped["StudyRow | None"] = relationship(back_populates="development")
    plans: Mapped[list["PlanRow"]] = relationship(order_by="PlanRow.number")

    @property
    def plan(self) -> "PlanRow":
        return self.plans[-1]

    @property
    def stages(self) -> list["StudyRow"]:
        """This study and, if its plan develops models, the other of the two."""
        return [each for each in (self, self.development, self.sequel) if each]

    @property
    def stage_under_way(self) -> "StudyRow":
        """This study, or the one in which its models are still being developed."""
        return self.development if self.development and self.awaited_sites else self


class PlanRow(RowWithId):
    """One version of a study's plan. `validated_in` names the study that holds its sites' baselines."""

    __tablename__ = "plans"
    __table_args__ = (UniqueConstraint("study_id", "number"),)
    study_id: Mapped[str] = mapped_column(ForeignKey("studies.id"))
    number: Mapped[int]
    digest: Mapped[str]
    content: Mapped[bytes]
    model_digests: Mapped[str]
    reason: Mapped[str]
    submitted_by: Mapped[str]
    submitted_at: Mapped[float]
    validated_in: Mapped[str | None]

    @property
    def pinned(self) -> PinnedPlan:
        return _parsed(self.content)

    def pin(self, pinned: PinnedPlan) -> None:
        self.digest = pinned.digest
        self.validated_in = pinned.plan.adapted_in if pinned.plan.monitoring else None
        self.model_digests = " ".join(model.digest for model in pinned.models)
        self.content = pinned.model_dump_json(exclude_defaults=True).encode()


@lru_cache(maxsize=256)
def _parsed(content: bytes) -> PinnedPlan:
    return PinnedPlan.model_validate_json(content)


class MemberRow(BaseRow):
    __tablename__ = "members"
    study_id: Mapped[str] = mapped_column(ForeignKey("studies.id"), primary_key=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id"), primary_key=True, index=True)


class TaskRow(RowWithId):
    """One study at one site.

    `position` orders a study's tasks, and `attempts` counts leases since the site last reported.
    `baseline` is what its monitored periods are compared with, as results in JSON.
    """

    __tablename__ = "tasks"
    __table_args__ = (UniqueConstraint("study_id", "site_id", "revision"),)
    study_id: Mapped[str] = mapped_column(ForeignKey("studies.id"))
    site_id: Mapped[str] = mapped_column(ForeignKey("sites.id"), index=True)
    plan_id: Mapped[str] = mapped_column(ForeignKey("plans.id"))
    revision: Mapped[int]
    position: Mapped[int]
    reason: Mapped[str]
    requested_by: Mapped[str]
    requested_at: Mapped[float]
    state: Mapped[State] = mapped_column(default=State.QUEUED)
    code: Mapped[Code | None]
    feature: Mapped[str | None]
    holder: Mapped[str | None]
    lease_expires_at: Mapped[float] = mapped_column(default=0)
    attempts: Mapped[int] = mapped_column(default=0)
    baseline: Mapped[bytes | None]
    study: Mapped[StudyRow] = relationship()
    site: Mapped[SiteRow] = relationship(lazy="joined", innerjoin=True)
    plan: Mapped[PlanRow] = relationship()
    releases: Mapped[list["ReleaseRow"]] = relationship(
        order_by="(ReleaseRow.period, ReleaseRow.received_at)"
    )

    @property
    def current_releases(self) -> list["ReleaseRow"]:
        return [each for each in self.releases if not each.replaced_by]


class ReleaseRow(RowWithId):
    """A release's bytes as received. `period` is the first day of a monitored period, or else empty.

    `replaced_by` is the digest of the release that has filled in this one's withheld parts, if one has.
    """

    __tablename__ = "releases"
    __table_args__ = (UniqueConstraint("task_id", "period", "replaced_by"),)
    task_id: Mapped[str] = mapped_column(ForeignKey("tasks.id"))
    period: Mapped[str]
    digest: Mapped[str] = mapped_column(index=True)
    received_at: Mapped[float]
    content: Mapped[bytes] = mapped_column(deferred=True)
    replaced_by: Mapped[str] = mapped_column(default="", server_default="")


class RefusedReleaseRow(BaseRow):
    """Why a fuller release that came by file was not taken, for the site's next study file."""

    __tablename__ = "refused_releases"
    task_id: Mapped[str] = mapped_column(ForeignKey("tasks.id"), primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
    reason: Mapped[str]


class AlertRow(BaseRow):
    """An alert for the webhook. `due_at` is cleared once it needs no further try."""

    __tablename__ = "alerts"
    id: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[bytes]
    due_at: Mapped[float | None] = mapped_column(index=True)
    attempts: Mapped[int] = mapped_column(default=0)


class AuditRow(BaseRow):
    __tablename__ = "audit"
    number: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[float]
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str] = mapped_column(index=True)
    detail: Mapped[str]


class SettingRow(BaseRow):
    __tablename__ = "settings"
    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class TopicRow(BaseRow):
    """When something that can be waited for last changed. Every replica watches this one table."""

    __tablename__ = "topics"
    name: Mapped[str] = mapped_column(primary_key=True)
    tick: Mapped[int] = mapped_column(BigInteger, index=True)
