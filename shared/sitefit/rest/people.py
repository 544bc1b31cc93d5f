"""What the API says about people, their tokens, and what they have changed."""

from datetime import datetime
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import Field, StringConstraints

from sitefit.domain.schema import Closed, Identifier, Label

MAX_PAGE = 1000
MIN_PASSWORD = 12

Role = Literal["admin", "lead", "viewer"]
UserName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@+'-]{0,79}$")]
Password = Annotated[str, StringConstraints(min_length=MIN_PASSWORD, max_length=200)]
Days = Annotated[float, Field(gt=0, le=3650)]
# A path on the coordinator, so that a link can lead nowhere else.
LocalPath = Annotated[str, StringConstraints(pattern=r"^/([A-Za-z0-9][A-Za-z0-9._@/?=&%+-]{0,500})?$")]

Item = TypeVar("Item")


class Page(Closed, Generic[Item]):
    items: tuple[Item, ...]
    total: int
    next_offset: int | None = Field(description="The `offset` of the next page, or null on the last.")


class User(Closed):
    name: UserName
    role: Role
    disabled: bool
    has_password: bool
    created_at: datetime


class NewUser(Closed):
    name: UserName
    role: Role
    password: Password | None = Field(None, repr=False)


class UserChange(Closed):
    """A change to the fields of a user that are given."""

    role: Role | None = None
    disabled: bool | None = None
    password: Password | None = Field(None, repr=False)


class PasswordChange(Closed):
    current: Annotated[str, StringConstraints(max_length=200)] = Field(
        "", repr=False, description="Needed once a password has been set."
    )
    password: Password = Field(repr=False)


class SignIn(Closed):
    name: Label
    password: Annotated[str, StringConstraints(max_length=200)] = Field(repr=False)


class NewToken(Closed):
    label: Label = "API"
    days: Days | None = Field(None, description="By default it lasts until it is revoked.")
    user: UserName | None = Field(None, description="An admin may make a token for another person.")


class Token(Closed):
    """An API token, or a browser's session."""

    id: Identifier
    user: UserName
    kind: Literal["token", "session"]
    label: Label
    created_at: datetime
    expires_at: datetime | None


class IssuedToken(Token):
    secret: str = Field(repr=False, description="Shown this once: the coordinator keeps only its digest.")


class NewLink(Closed):
    next: LocalPath = Field("/", description="The page to open after signing in.")
    user: UserName | None = Field(None, description="An admin may ask for another person's link.")


class SignInLink(Closed):
    url: str = Field(repr=False)
    expires_at: datetime


class AuditEntry(Closed):
    number: int
    at: datetime
    actor: str
    action: str
    subject: str
    detail: str


class Webhook(Closed):
    url: Annotated[str, StringConstraints(pattern=r"^https?://[!-~]{1,2000}$")] | None = Field(
        description="Where drift alerts are posted, or null for nowhere."
    )
