"""`sitefit agent map`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sitefit.cli.arguments import option
from sitefit.cli.output import JsonFlag, print_file, print_json, tell
from sitefit.errors import BadInput
from sitefit_agent.cli.agent_options import NameOption, YesFlag
from sitefit_agent.cli.data_options import OutcomeOption

if TYPE_CHECKING:
    from sitefit.domain.feature import Feature
    from sitefit.domain.statement import Statement

    Needs = tuple[list[Feature], dict[str, Statement | None]]


def map_columns(
    home: Annotated[
        Path | None, typer.Option(envvar="SITEFIT_AGENT_HOME", metavar="DIR", help="The agent's folder.")
    ] = None,
    dataset: Annotated[str | None, option("NAME", "One of its named datasets.")] = None,
    model: Annotated[
        list[Path] | None,
        option("FILE", "Map for this model file, not for the pending studies. May be repeated."),
    ] = None,
    data: Annotated[Path | None, option("FILE", "Map this file, with no agent.")] = None,
    out: Annotated[Path | None, option("FILE", "With --data: the mapping to write or extend.")] = None,
    outcome: OutcomeOption = None,
    yes: YesFlag = False,
    name: NameOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Propose a dataset.toml from your columns' names and values, for you to confirm."""
    from sitefit.domain.episodes import Episodes
    from sitefit.files import write_atomically
    from sitefit_agent.consent.approvals import signature
    from sitefit_agent.data.dataset import Dataset
    from sitefit_agent.data.findings import examine
    from sitefit_agent.data.proposal import propose, under
    from sitefit_agent.data.snapshot import Snapshot
    from sitefit_agent.store import mappings
    from sitefit_agent.store.home import Home
    from sitefit_agent.store.site import open_site

    if data and model:
        target = out or (data if data.suffix == ".toml" else None)
        snapshot = Snapshot.of(data, mapping=out if out and out.exists() else None)
    elif home and not data and not out:
        target = Home(home).dataset_path(dataset)
        snapshot = Snapshot.read(Dataset.load(target))
    else:
        raise BadInput("Give --home for an agent's dataset, or --model and --data for a file of your own.")
    features, outcomes = _of_studies(home, dataset) if home and not model else _of_models(model or [])
    if outcome and len(outcomes) > 1:
        raise BadInput(f"--outcome could mean {' or '.join(outcomes)}. Name each column in dataset.toml.")
    written = mappings.text_of(target) if target and target.exists() else ""
    proposal = propose(snapshot, written, features, outcomes, outcome_column=outcome)
    snapshot = under(snapshot, proposal)
    # A stay has few values at its start, so any interval shows more of them than its first row does.
    stays = snapshot.dataset.episodes
    episodes = Episodes(every=None if stays.id else "4h") if stays else None
    reports = (examine(snapshot.untimed(each), features, each, episodes=episodes) for each in outcomes)
    findings = (finding for report in reports for finding in report.findings)
    problems = list(dict.fromkeys(finding.message for finding in findings if finding.level == "problem"))

    if not as_json:
        print_file(proposal)
    for problem in problems:
        tell(f"\nStill to settle: {problem}")
    saved = False
    if target and proposal == written:
        tell(f"\n{target} already holds all that can be proposed.")
    elif target and (
        saved := yes or (sys.stdin.isatty() and typer.confirm(f"\nWrite this to {target}?", err=True))
    ):
        if home and not data and Home(home).state_path.exists():
            with open_site(home) as site:
                mappings.save(site, dataset, written, proposal, actor=signature(name).name)
        else:
            write_atomically(target, proposal.encode())
        tell(f"\nWrote {target}.")
    else:
        options = "--yes" if target else "--out FILE --yes"
        tell(f"\nNothing was written. If this is right, run it again with {options}.")
    if as_json:
        print_json({"proposal": proposal, "problems": problems, "written": saved})


def _of_models(paths: list[Path]) -> "Needs":
    from sitefit.models.model import Model

    models = [Model.load(path) for path in paths]
    features = [feature for model in models for feature in model.features]
    return features, {model.outcome: model.manifest.card.statement for model in models}


def _of_studies(home: Path, dataset: str | None) -> "Needs":
    from sitefit_agent.store.site import open_site
    from sitefit_agent.transport.downloads import wanted

    with open_site(home) as site:
        studies = wanted(site, dataset)
    if not studies:
        raise BadInput(
            "No study is waiting for this dataset. Give a model's file with --model to map for it."
        )
    features: list[Feature] = []
    outcomes: dict[str, Statement | None] = {}
    for pinned, models in studies:
        features += [feature for model in models.values() for feature in model.features]
        features += pinned.plan.develop.features if pinned.plan.develop else ()
        outcomes = (
            dict.fromkeys(pinned.plan.secondary_outcomes) | {pinned.outcome: pinned.plan.statement} | outcomes
        )
    return features, outcomes
