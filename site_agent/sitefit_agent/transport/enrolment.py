"""Joining a coordinator, and changing the token by which it knows the site."""

import secrets
import time
from contextlib import closing, suppress
from pathlib import Path

from sitefit.client import Rejected, SiteClient, Unreachable, trusting
from sitefit.domain.schema import digest_of
from sitefit.errors import BadInput
from sitefit.files import make_private_folder, write_atomically
from sitefit.protocol.task import Invitation
from sitefit.route import Route
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.gate.policy import Policy
from sitefit_agent.store import audit, network
from sitefit_agent.store.home import Home
from sitefit_agent.store.site import Site
from sitefit_agent.store.state import AgentState
from sitefit_agent.transport.downloads import poll_request

_JOIN_DELAYS = (0.5, 1, 2)
_FORMER_CREDENTIALS = 8


def join(
    home: Home, invitation: Invitation, dataset: Dataset, route: Route, *, standing_approval: bool, actor: str
) -> None:
    """Spend an invitation. A home that has joined before keeps its ledger, its audit log and its files."""
    policy = Policy.load(home.policy_path)
    if standing_approval and home.policy_path.exists() and not policy.standing_approval:
        raise BadInput(
            f"{home.policy_path} gives no standing approval. Set it there, and join without the option."
        )
    trusted = route
    if not invitation.signer:
        trusted = trusting(invitation.url, invitation.authority, route)
        _check_reachable(invitation.url, trusted)
    if home.state_path.exists():
        _enrol(home, home.state_path, invitation, trusted, actor)
        network.keep(home, route)
        return
    described = home.dataset_path()
    if described.exists() and Dataset.load(described.absolute()) != dataset:
        raise BadInput(
            f"{described} exists, and says otherwise than these options. Put all of the settings in it and "
            "give it as --data, or move it away."
        )
    # The state takes its real name last, so that a home has either joined or not.
    pending, existed = home.state_path.with_suffix(".joining"), home.path.exists()
    files = {
        described: dataset.to_toml(),
        home.policy_path: Policy(standing_approval=standing_approval).to_toml(),
    }
    make_private_folder(home.path)
    try:
        _enrol(home, pending, invitation, trusted, actor)
    except BadInput:
        pending.unlink(missing_ok=True)
        if not existed:
            home.path.rmdir()
        raise
    network.keep(home, route)
    for path, text in files.items():
        if not path.exists():
            write_atomically(path, text.encode())
    pending.replace(home.state_path)


def _check_reachable(url: str, route: Route) -> None:
    """Only a coordinator refuses a call in its own words. Nothing is written until one has."""
    with SiteClient(url, route=route) as client, suppress(Rejected):
        client.poll(poll_request())


def _enrol(home: Home, state_path: Path, invitation: Invitation, route: Route, actor: str) -> None:
    with closing(AgentState(state_path)) as state:
        joined_as = state.setting("site")
        if state_path == home.state_path and joined_as != invitation.site:
            raise BadInput(f"{home.path} belongs to site {joined_as}. Give {invitation.site} another --home.")
        changes_carrier = bool(invitation.signer) != bool(state.setting("coordinator_key"))
        if joined_as and changes_carrier and home.is_running():
            raise BadInput("This invitation changes whether the site works by file. Stop the agent first.")
        token = _token_for(state, invitation)
        if not invitation.signer:
            _present(invitation, token, route)
        with state.transaction():
            _choose_carrier(state, invitation, token)
            if state.setting("url") != invitation.url:
                # What another coordinator knew the site by must never be shown to this one.
                state.set(token="", former_credentials="")
            if not state.setting("secret"):
                state.set(secret=secrets.token_hex(32))
            state.set(site=invitation.site, url=invitation.url, authority=route.authority or "")
            if state.setting("token") != token:
                _retire(state, state.setting("token"))
                _retire(state, invitation.secret)
            state.set(token=token, next_token="")
            audit.record(state, "joined", actor=actor, site=invitation.site, coordinator=invitation.url)


def _choose_carrier(state: AgentState, invitation: Invitation, token: str) -> None:
    """With no network the token is the secret of a signing key, which the invitation vouches for."""
    from sitefit.protocol.signing import Signer

    if state.setting("coordinator_key") != (invitation.signer or ""):
        state.set(coordinator_key=invitation.signer or "", file_taken_at="")
    if invitation.signer:
        state.set(endorsement=Signer(invitation.secret).endorse(Signer(token).key))


def _token_for(state: AgentState, invitation: Invitation) -> str:
    """Saved before it is sent: if the answer is lost, the same command presents the same token again."""
    name = digest_of(invitation.secret.encode())
    if state.setting("invitation") != name:
        state.set(invitation=name, invited_token=secrets.token_urlsafe(32))
    return state.setting("invited_token")


def _present(invitation: Invitation, token: str, route: Route) -> None:
    with SiteClient(invitation.url, token, route=route) as client:
        for delay in _JOIN_DELAYS:
            with suppress(Unreachable):
                return client.join(invitation.secret)
            time.sleep(delay)
        try:
            return client.join(invitation.secret)
        except Unreachable as error:
            raise Unreachable(
                f"{error} Then run the same command again: the invitation is not lost."
            ) from None


def rotate_token(site: Site, client: SiteClient, *, actor: str) -> None:
    with site.state.transaction():
        if not site.state.setting("next_token"):
            site.state.set(next_token=secrets.token_urlsafe(32))
            audit.record(site.state, "token_rotated", actor=actor)
    finish_rotation(site, client)


def finish_rotation(site: Site, client: SiteClient) -> None:
    """Complete a rotation, also one whose answer was lost."""
    if token := site.state.setting("next_token"):
        client.rotate(token)
        with site.state.transaction():
            if site.state.setting("token") != token:
                _retire(site.state, site.state.setting("token"))
            site.state.set(token=token, next_token="", invitation="", invited_token="")


def _retire(state: AgentState, credential: str) -> None:
    """Keep what a coordinator restored from an older backup would know the site by."""
    former = [credential, *state.setting("former_credentials").split()]
    state.set(former_credentials=" ".join(former[:_FORMER_CREDENTIALS]))
