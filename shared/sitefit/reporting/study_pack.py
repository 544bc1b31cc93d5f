"""The study pack: what a hospital reads before it installs anything."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from sitefit.errors import BadInput, SitefitError
from sitefit.protocol.checking import methods_in
from sitefit.protocol.plan import PinnedPlan, Plan
from sitefit.reporting import methods_text
from sitefit.reporting.dictionary import DictionaryColumn, data_dictionary
from sitefit.reporting.document import (
    Block,
    Bullets,
    Callout,
    Document,
    Facts,
    Listing,
    Placeholder,
    Section,
    Table,
)
from sitefit.reporting.example_release import example_release
from sitefit.reporting.formats import rendered
from sitefit.reporting.model_card import model_card, stated
from sitefit.rest.pinning import pin_plan
from sitefit.rest.registry import ModelSummary
from sitefit.version import __version__
from sitefit.wording import as_csv, listed

CONTENTS = {
    "protocol.pdf": "What the study asks, what will run and what will leave.",
    "protocol.html": "The same, to read on a screen or copy from.",
    "data-dictionary.csv": "Each column that the extract needs.",
    "blank-extract.csv": "Those columns' headings, to fill in.",
    "example-release-made-up.json": "The shape of what leaves. Its figures are made up.",
    "for-it.pdf": "One page on what is installed and what it connects to.",
}


def study_pack(plan: Plan, models: Sequence[ModelSummary]) -> dict[str, bytes]:
    """Each of the `CONTENTS`. If the plan develops models, the example is the release that carries one."""
    pinned = pin_plan(plan, models, lead="example")
    first = pinned.model_copy(update={"stage": "develop", "models": ()}) if plan.develop else pinned
    release = example_release(first, () if plan.develop else models)
    columns = data_dictionary(pinned, models)
    protocol = _protocol(pinned, models, columns)
    # With a byte-order mark, without which Excel misreads µ and °.
    files = (
        rendered(protocol, "pdf"),
        rendered(protocol, "html"),
        as_csv([DictionaryColumn._fields, *columns]).encode("utf-8-sig"),
        as_csv([[each.column for each in columns]]).encode("utf-8-sig"),
        release.model_dump_json(indent=2, exclude_defaults=True).encode() + b"\n",
        rendered(_for_it(plan), "pdf"),
    )
    return dict(zip(CONTENTS, files, strict=True))


def check_folder(folder: Path) -> None:
    """Someone may have filled in an earlier pack's extract, so nothing is ever replaced."""
    if folder.exists():
        raise BadInput(f"{folder} already exists. Remove it, or give --out a new folder.")
    if not folder.parent.is_dir():
        raise BadInput(f"Cannot write {folder}. Give --out a new folder inside one that exists.")


def write_pack(folder: Path, files: Mapping[str, bytes]) -> None:
    """The folder appears whole or not at all."""
    try:
        with TemporaryDirectory(dir=folder.parent, prefix=".pack-") as name:
            draft = Path(name) / "pack"
            draft.mkdir()
            for file, content in files.items():
                (draft / file).write_bytes(content)
            draft.rename(folder)
    except OSError as error:
        raise SitefitError(
            f"Cannot write {folder}: {error.strerror}. Check its folder's rights and room."
        ) from None


def _protocol(
    pinned: PinnedPlan, models: Sequence[ModelSummary], columns: Sequence[DictionaryColumn]
) -> Document:
    plan, absent = pinned.plan, methods_text.unstated(pinned.statement)
    asks = (
        "Does your hospital have enough patients, and the right data, for a study of this outcome?"
        if plan.feasibility
        else (
            f"How well is {pinned.outcome} predicted in your patients, and what is the least that must "
            "change?"
        )
    )
    header = tuple(name.capitalize() for name in DictionaryColumn._fields)
    sections = (
        _request(plan),
        Section.of(
            "Who and what is predicted",
            "No figure reveals a wrong population or horizon, so you will be asked to confirm these words.",
            Facts.of({"Outcome": pinned.outcome} | stated(pinned.statement)),
            Placeholder("", f"The plan's [statement] does not give: {listed(absent)}.") if absent else None,
            key="statement",
        ),
        Section.of(
            "The extract",
            "Leave a cell blank if its value is not known. Your own headings, codes and units can be "
            "mapped to these.",
            Table("Data dictionary", header, tuple(columns)),
            key="extract",
        ),
        Section.of("Models", *(Section.of(each.name, *model_card(each)) for each in models), key="models"),
        Section.of("Analysis", *(() if plan.feasibility else _analysis(pinned)), key="analysis"),
        Section.of(
            "What leaves your hospital",
            Bullets(_sent(plan)),
            methods_text.DISCLOSURE,
            "The file example-release-made-up.json shows the shape of a release under this plan. Its "
            "figures are made up. The agent logs the exact bytes that it sends, and “sitefit agent "
            "governance-pack” explains each field.",
            key="release",
        ),
        Section.of(
            "Governance",
            Placeholder("", "The sponsor, a contact, the ethics approval, and the timetable."),
            key="governance",
        ),
    )
    return Document(
        title=plan.name,
        subtitle="Study protocol",
        opening=(Callout("The question", asks),),
        sections=sections,
    ).numbered()


def _request(plan: Plan) -> Section:
    steps = (
        "Make an extract with one row for each eligible patient or visit, and the columns listed below.",
        "Run the sitefit agent on a machine of yours that can read it. The extract stays there.",
        "Approve the plan at your site. Nothing runs until you do, unless you give standing approval.",
    )
    invited = f"The sites invited are {listed(plan.sites)}." if plan.sites else ""
    return Section.of(
        "What we ask of you", Bullets(steps), invited, *methods_text.design(plan), key="request"
    )


def _analysis(pinned: PinnedPlan) -> list[Block]:
    plan, methods = pinned.plan, methods_in(pinned)
    return [
        methods_text.planned_methods(plan, methods),
        "" if plan.adapted_in else methods_text.PROTOCOLS[plan.protocol],
        methods_text.threshold(plan, methods),
        methods_text.MISSING_DATA,
        methods_text.MEASURES,
        methods_text.VERDICT,
        Bullets(methods_text.further_analyses(plan)),
        methods_text.POOLING,
    ]


def _sent(plan: Plan) -> tuple[str, ...]:
    scored = not plan.feasibility
    parts = {
        "Rounded counts of patients with and without the outcome, and of those left out.": True,
        "Rounded counts of those lost to follow-up and of those with a competing event, and whether loss "
        "depends on risk.": plan.horizon,
        "A rounded count of the missing values of each predictor.": True,
        "Each predictor's quartiles, or its rounded count in each level.": plan.cohort_table,
        "For each model and method: rounded scores, the threshold, the errors there, and counts in bands "
        "of risk.": scored,
        "With too few patients for those, only each model's rounded mean risk.": scored,
        "Rounded error counts at each clinical threshold.": scored and plan.clinical_thresholds,
        "The rounded patient-days, rate of alerts and typical lead time.": plan.episodes,
        "Paired differences between models and methods, and each verdict as a fixed code.": scored,
        "Scores and errors within each subgroup. Small groups are merged.": scored and plan.subgroups,
        "Scores and errors for each further analysis.": scored
        and (plan.secondary_outcomes or plan.complete_cases or plan.imputations or plan.local_scaling),
        "The intercept and slope of each recalibration.": scored and plan.recalibration_coefficients,
        "The weights of the model fitted at your site, but only after a separate sign-off.": plan.develop,
        "For a multi-site model, the fit's curvature, which reveals weighted means and covariances of the "
        "predictors.": plan.develop and plan.develop.multi_site,
        "All of this again for each period, with its first and last day.": plan.monitoring,
        "The agent's version, the state of its task and, if it fails, a fixed code.": True,
    }
    return tuple(words for words, sent in parts.items() if sent)


def _for_it(plan: Plan) -> Document:
    dated = " --date date" if plan.monitoring or plan.protocol == "temporal" else ""
    facts = {
        "Software": (
            f"sitefit {__version__}, a Python package for Python 3.11 or later. It runs as an ordinary "
            "user, with no root."
        ),
        "Inbound": "None. The agent opens no port. Its optional approval pages listen on 127.0.0.1 alone.",
        "Outbound": (
            "HTTPS to one address, the study's coordinator, with a bearer token. It honours HTTPS_PROXY "
            "and the system's certificate authorities. If the data are a query, it also connects to your "
            "database."
        ),
        "Reads": "One extract (CSV, Excel or Parquet), or one SQL query that you write.",
        "Writes": (
            "One folder, private to its user: settings, its token, results and an audit log. It makes no "
            "copy of the data. Keep it on a local, encrypted disk."
        ),
        "Receives": "Plans and models, which are data. No one else's code, query or row filter is run.",
        "Sends": (
            "Rounded aggregates and fixed status codes, and a model's weights only after a sign-off. No "
            "patient record."
        ),
        "Load": "A small idle process, and a worker while a study runs.",
        "To stop it": "End the process. To remove it, delete its Python environment and its folder.",
    }
    commands = (
        "sitefit agent join INVITATION --home ~/sitefit \\\n    --data extract.csv --patient-id "
        f"patient_id{dated}\nsitefit agent doctor --home ~/sitefit\nsitefit agent run --home ~/sitefit"
    )
    return Document(
        title="The sitefit agent: one page for IT",
        subtitle=f"For the study {plan.name}",
        opening=(
            "The agent scores a prediction model on your hospital's own data, on your own machine.",
            Facts.of(facts),
            "The study's lead will send the package, the coordinator's address and a one-time invitation. "
            "Then:",
            Listing(commands),
            "The second command checks the connection, proxy and certificate, and names the fix for each "
            "fault.",
        ),
    )
