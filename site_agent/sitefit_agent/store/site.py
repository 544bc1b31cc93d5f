"""One site: its home, its state, its policy and its datasets."""

import hashlib
import json
import platform
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.gate.additions import ADDITIONS
from sitefit_agent.gate.policy import Policy
from sitefit_agent.store import audit
from sitefit_agent.store.home import Home
from sitefit_agent.store.state import AgentState

if TYPE_CHECKING:
    from sitefit.route import Route


class UnreadablePolicy(BadInput):
    """No default stands in for such a policy, since the site may have meant to be stricter."""


@dataclass(frozen=True)
class Site:
    home: Home
    state: AgentState

    @property
    def name(self) -> str:
        return self.state.setting("site")

    @property
    def url(self) -> str:
        return self.state.setting("url")

    @property
    def by_file(self) -> bool:
        """Whether the site has no network, and so works by signed files."""
        return bool(self.state.setting("coordinator_key"))

    @property
    def paused(self) -> bool:
        return bool(self.state.setting("paused"))

    @property
    def standing_additions(self) -> tuple[str, ...]:
        """The later fields that existed when standing approval was given, or last extended."""
        return tuple(self.state.setting("standing_additions").split())

    @cached_property
    def holder(self) -> str:
        """Tells this agent from a copy: a restart keeps it, but another file or another machine does not."""
        return self.key(f"holder {platform.node()} {self.home.state_path.stat().st_ino}").hex()[:32]

    @property
    def seed(self) -> int:
        """Decides how patients are split. It never leaves, so no one else can tell who was scored."""
        return int.from_bytes(self.key("splits")[:16])

    def key(self, purpose: str) -> bytes:
        """A key of its own for each use of the site's one secret."""
        return hashlib.sha256(f"{purpose} {self.state.setting('secret')}".encode()).digest()

    @property
    def former_credentials(self) -> tuple[str, ...]:
        """Newest first. None is valid, unless the coordinator is restored to a time when it was."""
        return tuple(self.state.setting("former_credentials").split())

    def route(self) -> "Route":
        from sitefit_agent.store import network

        return network.configured(self.home).model_copy(update={"authority": self.state.setting("authority")})

    def policy(self) -> Policy:
        """The policy as it stands now. None takes effect without an entry in the audit log."""
        try:
            policy = Policy.load(self.home.policy_path)
        except BadInput as fault:
            raise UnreadablePolicy(
                f"{fault} Until that is mended, no study starts and no release leaves."
            ) from None
        settings = policy.canonical().decode()
        if settings != self.state.setting("policy"):
            with self.state.transaction():
                if settings != (before := self.state.setting("policy")):
                    if policy.standing_approval and not json.loads(before or "{}").get("standing_approval"):
                        self.state.set(standing_additions=" ".join(ADDITIONS))
                    audit.record(self.state, "policy_changed", non_default=settings)
                    self.state.set(policy=settings)
        return policy

    def readable_policy(self) -> tuple[Policy | None, str]:
        """The policy, or else what is wrong with it. A typo must keep no one from pausing or withdrawing."""
        try:
            return self.policy(), ""
        except UnreadablePolicy as fault:
            return None, str(fault)

    @property
    def sending_awaits(self) -> str:
        """What every release is waiting for, if anything."""
        if self.paused:
            return "for the site to resume"
        return "" if self.readable_policy()[0] else "for policy.toml to be mended"

    def dataset(self, name: str | None = None) -> Dataset:
        path = self.home.dataset_path(name)
        if not path.exists():
            fix = f"`sitefit agent add-dataset {name}`" if name else "a backup, or join again"
            raise BadInput(f"{path} does not exist. Make it with {fix}.", code=Code.UNKNOWN_DATASET)
        dataset = Dataset.load(path)
        if not (dataset.patient_id or dataset.one_row_per_patient or dataset.rows_are_admissions):
            raise BadInput(
                f"{path} does not say how to tell patients apart, and the release rules count patients. Add "
                'patient_id = "COLUMN", or one_row_per_patient = true if no patient has two rows.',
                code=Code.DATA_UNREADABLE,
            )
        return dataset

    def sources(self, name: str | None) -> list[Path]:
        """The files whose change could change a dataset: its description, and what that names."""
        with suppress(BadInput):
            return [self.home.dataset_path(name), *self.dataset(name).files]
        return [self.home.dataset_path(name)]


@contextmanager
def open_site(path: Path) -> Iterator[Site]:
    home = Home(path.absolute())
    try:
        home.state_path.stat()
    except PermissionError:
        raise BadInput(f"{path} is private to another user. Run this as the user who joined.") from None
    except OSError:
        raise BadInput(
            f"No agent has joined from {path}. Check --home, or run `sitefit agent join` first."
        ) from None
    with closing(AgentState(home.state_path)) as state:
        yield Site(home, state)
