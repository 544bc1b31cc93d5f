"""A study's report: the finding, a main text in the order of the TRIPOD+AI checklist, and a supplement."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from pydantic_core import from_json

from sitefit.domain.grouping import collected
from sitefit.protocol.checking import methods_in
from sitefit.protocol.task import ENDED, State
from sitefit.reporting import answer, chapters, methods_text
from sitefit.reporting.document import Block, Bullets, Callout, Document, Facts, Placeholder, Section, Table
from sitefit.reporting.formats import Format, rendered
from sitefit.reporting.model_card import KINDS, model_card, stated
from sitefit.reporting.page import results_page
from sitefit.reporting.view import View
from sitefit.rest.registry import ModelSummary, outcome_label
from sitefit.rest.study import PlanVersion, Revision, Study
from sitefit.results import export
from sitefit.results.schema import Results
from sitefit.wording import count_of, listed, when

if TYPE_CHECKING:
    from sitefit.archive import Archive
    from sitefit.models.description import Description


@dataclass(frozen=True, kw_only=True)
class StudyReport:
    """`descriptions` and `releases` are by digest. `versions` are of the packages that derived `results`."""

    study: Study
    development: Study | None
    results: Results
    models: Sequence[ModelSummary]
    descriptions: "Mapping[str, Description]" = field(default_factory=dict)
    releases: Mapping[str, bytes]
    versions: Mapping[str, str]
    # In a report under an earlier plan, `study` ends at that plan, and these follow it.
    later_plans: Sequence[PlanVersion] = ()

    @classmethod
    def of_archive(cls, archive: "Archive", plan: int | None = None) -> Self:
        """It reports the results that were locked, whatever version of sitefit reads them."""
        from sitefit.archive import installed_versions
        from sitefit.models.description import describe
        from sitefit.models.model import Model

        plans = archive.study.plans
        earlier = None if plan is None or plan == len(plans) else archive.earlier_results(plan)
        study = archive.study.model_copy(update={"plans": plans[:plan]})
        pinned = study.pinned.models
        models = {each.digest: Model.from_bytes(archive.models[each.digest]) for each in pinned}
        return cls(
            study=study,
            later_plans=plans[len(study.plans) :],
            development=archive.development,
            results=earlier or archive.locked_results(),
            models=[ModelSummary.of(models[each.digest], each.version) for each in pinned],
            descriptions={digest: describe(model) for digest, model in models.items()},
            releases=archive.releases,
            versions=installed_versions() if earlier else archive.versions,
        )

    @property
    def name(self) -> str:
        """For its file. One under an earlier plan must not pass for the latest."""
        return self.study.name + f"-plan-{len(self.study.plans)}" * bool(self.later_plans)

    def file(self, format: Format) -> bytes:
        if format == "csv":
            return export.to_csv(self.results).encode()
        return export.to_json(self.results) if format == "json" else rendered(self.document(), format)

    def document(self) -> Document:
        found = chapters.findings(self.results) if self._standing else ["No site has released a result yet."]
        sections = (
            Section.of("Finding", *found, key="finding"),
            _introduction(),
            self._methods(),
            _open_science(self.versions["sitefit"]),
            self._results(),
            _discussion(),
        )
        cards = (
            Section.of(each.reference, *model_card(self.descriptions.get(each.digest, each)))
            for each in self.models
        )
        supplement = (
            Section.of("The models (item 22)", *cards, self._beside_development()),
            self._further_methods(),
            *chapters.supplement(self.results),
            self._record(),
        )
        sites = count_of(len(self.study.sites), "site")
        return Document(
            title=self.study.name,
            subtitle=f"{self._kind}: {self._outcome}, at {sites}",
            opening=(*self._cautions(), *answer.warnings(self.results)),
            sections=sections,
            supplement=supplement,
            simulated=self.results.simulated_at(),
        ).numbered()

    def about_site(self, view: View) -> Document:
        """A hospital's page, for its lead to keep."""
        page = results_page(view, self.study.pinned)
        return replace(
            page,
            title=f"{view.site} in {self.study.name}",
            subtitle=f"{self._kind}: {self._outcome}",
            opening=(*self._cautions(view.site), *page.opening),
        ).numbered()

    def _cautions(self, reader: str | None = None) -> Iterator[Block]:
        return filter(None, (self._status(), self._amended(), self._outdated(reader)))

    @property
    def _kind(self) -> str:
        pinned = self.study.pinned
        if pinned.stage == "develop":
            return "Development"
        if pinned.plan.feasibility:
            return "Feasibility study"
        return "Monitoring" if pinned.plan.monitoring else "External validation"

    @property
    def _outcome(self) -> str:
        return outcome_label(self.study.pinned.outcome, self.models)

    @property
    def _standing(self) -> dict[str, Revision]:
        return self.study.standing(len(self.study.plans))

    @property
    def _latest(self) -> dict[str, Revision]:
        return {each.site: each for each in self.study.revisions if each.plan == len(self.study.plans)}

    def _status(self) -> Block:
        study = self.study
        reported = f"{len(self._standing)} of {count_of(len(study.sites), 'site')} reported."
        if study.locked_at:
            return f"{reported} Locked by {study.locked_by} on {when(study.locked_at)}."
        return Callout(
            "Not final", f"{reported} The study is not locked, so these results can still change.", "warn"
        )

    def _amended(self) -> Callout | None:
        if not self.later_plans:
            return None
        said = f"Plan {len(self.study.plans)} has since been amended, to plan {self.later_plans[-1].number}."
        return Callout("These results answer an earlier plan", said, "warn")

    def _outdated(self, reader: str | None) -> Callout | None:
        """Warns of each site whose figures are not a whole answer to what it was last asked.

        One hospital, the `reader`, is told which other sites those are, and not why.
        """
        standing, why_not = self._standing, {}
        for site, asked in self._latest.items():
            if (shown := standing.get(site)) and shown is not asked:
                why = f" ({asked.reason.rstrip('.')})" if asked.reason else ""
                why_not[site] = (
                    f"{site} was asked to run again{why}, and revision {asked.revision} has sent no result. "
                    f"{_state(asked).rstrip('.')}. Its figures are those of revision {shown.revision}."
                )
            elif shown and asked.state in ENDED and asked.state is not State.DONE:
                why_not[site] = f"{site} stopped before its last period. {_state(asked).rstrip('.')}."
        said = [words for site, words in why_not.items() if reader in (None, site)]
        if others := [site for site in why_not if reader not in (None, site)]:
            said.append(
                f"Pooled figures and comparisons use results from {listed(others)} that are not current."
            )
        return Callout("Some results are not current", " ".join(said), "warn") if said else None

    def _methods(self) -> Section:
        pinned = self.study.pinned
        plan, absent = pinned.plan, methods_text.unstated(pinned.statement)
        dataset = f"its dataset named {plan.dataset}" if plan.dataset else "its own records"
        return Section.of(
            "Methods",
            Section.of(
                "Data and participants (items 5 and 6)",
                f"Each site that reported ran the same approved plan on {dataset}. The plan was sent to "
                f"{listed(self.study.sites)}.",
                *methods_text.design(plan),
                Placeholder(
                    "5, 6",
                    "The source and dates of each site's data, its setting, and any treatments received.",
                ),
            ),
            Section.of(
                "Outcome and predictors (items 8 and 9)",
                f"The outcome is {self._outcome}.",
                Facts.of(stated(pinned.statement)),
                Placeholder("6, 8, 9", f"The plan does not state: {listed(absent)}.") if absent else None,
                Placeholder(
                    "8, 9",
                    "Who assessed the outcome and the predictors, and whether they were blind to each other.",
                ),
            ),
            Section.of("Models (item 22)", self._models()),
            Section.of(
                "Sample size (item 10)",
                "Each site used every row of its extract that has an outcome.",
                Placeholder(
                    "10", "How the sites and the dates were chosen, and why the sample is large enough."
                ),
            ),
            *(self._analysis() if pinned.stage == "evaluate" else ()),
            Section.of(
                "Differences from development, and ethics (items 16 and 17)",
                Placeholder(
                    "16", "How these patients, outcomes and predictors differ from those in development."
                ),
                Placeholder("17", "The approving body, and consent or its waiver."),
            ),
            key="methods",
        )

    def _analysis(self) -> Iterator[Section]:
        pinned, results = self.study.pinned, self.results
        plan = pinned.plan
        pooled = any(each.value is not None for row in results.pooled for each in row.metrics.values())
        yield Section.of(
            "Preparation and missing data (items 7 and 11)",
            methods_text.MISSING_DATA,
            methods_text.scaling(results),
        )
        yield Section.of(
            "Analysis (item 12)",
            "" if plan.adapted_in else methods_text.PROTOCOLS[plan.protocol],
            methods_text.MEASURES,
            methods_text.sampling(results),
            methods_text.POOLING if pooled else "No figure could be pooled, which needs two external sites.",
        )
        yield Section.of(
            "Further analyses and fairness (item 14)",
            Bullets(methods_text.further_analyses(plan, results)),
            None
            if plan.subgroups
            else Placeholder("14", "The plan names no subgroups. Say how fairness was addressed."),
        )

    def _models(self) -> str:
        named = [
            f"{each.reference} ({KINDS[each.kind].lower()}, {count_of(len(each.features), 'input')})"
            for each in self.models
        ]
        return f"The study covers {listed(named)}. The supplement describes each." if named else ""

    def _further_methods(self) -> Section:
        pinned, results = self.study.pinned, self.results
        evaluation = (
            Section.of(
                "Adaptation and verdicts (items 12 and 15)",
                methods_text.methods_run(pinned.plan, results),
                methods_text.threshold(pinned.plan, methods_in(pinned)),
                methods_text.VERDICT if results.verdicts else "",
            ),
            Section.of("Class imbalance (item 13)", methods_text.imbalance(pinned.plan)),
        )
        return Section.of(
            "Further methods",
            *(evaluation if pinned.stage == "evaluate" else ()),
            Section.of("Disclosure control", methods_text.DISCLOSURE),
        )

    def _results(self) -> Section:
        asked = self.study.pinned.plan.cohort_table
        return Section.of(
            "Results",
            Section.of(
                "Participants (items 20 and 21)",
                self._absent_sites(),
                *chapters.participants(self.results),
                None
                if asked
                else Placeholder("20b", "The plan did not ask for the cohort table. Describe the patients."),
                Placeholder(
                    "20c", "How these patients' predictors and outcome compare with the development data."
                ),
            ),
            *chapters.main_results(self.results),
            key="results",
        )

    def _beside_development(self) -> Table:
        medians = collected(
            (row.name, row.quartiles[1]) for row in self.results.cohort_table if row.quartiles
        )
        rows = (
            {"Model": model.reference, "Predictor": each.label or each.name}
            | {"Range in development": "{:g} to {:g}".format(*each.range)}
            | {"Sites' medians": f"{min(found):g} to {max(found):g}"}
            for model in self.models
            for each in model.features
            if each.range and (found := medians.get(each.name))
        )
        return Table.of("The predictors beside the development data (item 20c)", rows)

    def _absent_sites(self) -> Table:
        standing = self._standing
        rows = (
            {"Site": site, "Why": _state(each)} for site, each in self._latest.items() if site not in standing
        )
        return Table.of("Sites with no result", rows)

    def _record(self) -> Section:
        stages = [each for each in (self.development, self.study) if each]
        looks = sum(count for stage in stages for count in stage.looks.values())
        standing = self._standing
        plans = (
            {"Plan": str(each.number), "Submitted": f"{when(each.submitted_at)} by {each.submitted_by}"}
            | {"Reason": each.reason or "The original plan", "SHA-256": each.digest}
            for each in (*self.study.plans, *self.later_plans)
        )
        revisions = (
            {
                "Site": each.site,
                "Revision": str(each.revision),
                "Plan": str(each.plan),
                "Outcome": _state(each),
            }
            | {"Reason": each.reason or "–", "Looks": str(len(each.releases))}
            | {"Reported here": "yes" if standing.get(each.site) is each else "no"}
            for each in self.study.revisions
        )
        releases = (
            {
                "Site": site,
                "Received": when(each.received_at),
                "Version": from_json(self.releases[each.digest])["version"],
            }
            | {"SHA-256": each.digest}
            for site, revision in standing.items()
            for each in revision.releases
        )
        stage = (
            f", counting those that developed models in {self.development.name}" if self.development else ""
        )
        return Section.of(
            "The study's record",
            f"Amendments to the plan: {len(self.study.plans) + len(self.later_plans) - 1}. "
            f"Looks at the data: {looks}{stage}. A "
            "look is one release from one site, including any that was later superseded or withdrawn.",
            Table.of("The plan and its amendments", plans),
            Table.of("Every revision at every site", revisions),
            Table.of("The releases behind these results", releases),
            Facts.of({"Results derived by": ", ".join(map(" ".join, self.versions.items()))}),
            key="record",
        )


def _introduction() -> Section:
    return Section.of(
        "Title, abstract and introduction",
        Placeholder(
            "1, 2", "A title that names the kind of study, the population and the outcome, and the abstract."
        ),
        Placeholder(
            "3, 4",
            "The clinical context, the intended use and users, known inequalities, and the objectives.",
        ),
        key="introduction",
    )


def _open_science(version: str) -> Section:
    return Section.of(
        "Open science and involvement",
        f"The analysis code is sitefit {version} (item 18f). The supplement gives the digests of the "
        "plan and of each release.",
        Placeholder(
            "18", "Funding, conflicts of interest, the protocol, registration, and access to the data."
        ),
        Placeholder("19", "How patients and the public were involved, or that they were not."),
        key="open-science",
    )


def _discussion() -> Section:
    return Section.of(
        "Discussion",
        Placeholder("25", "What the results mean, including for fairness, beside earlier studies."),
        Placeholder("26", "Limitations, such as sample size, missing data and sites that did not report."),
        Placeholder(
            "27",
            "How the model would be used in care, with poor or missing inputs, and what should be studied "
            "next.",
        ),
        key="discussion",
    )


def _state(revision: Revision) -> str:
    state = revision.state.replace("_", " ").capitalize()
    return f"{state}: {revision.code.meaning}" if revision.code else state
