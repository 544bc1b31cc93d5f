"""The report of `sitefit evaluate`."""

from collections.abc import Mapping

from sitefit.models.description import Description
from sitefit.protocol.plan import Analysis
from sitefit.reporting import answer, chapters, methods_text
from sitefit.reporting.document import Bullets, Callout, Document, Facts, Section
from sitefit.reporting.model_card import model_card
from sitefit.results.schema import Results
from sitefit.version import __version__
from sitefit.wording import listed

EXACT = Callout(
    "For local use",
    "These figures are exact, with no rounding or floor, and a curve can describe single patients. Treat "
    "this report as you would the data.",
    "warn",
)


def evaluation_report(
    results: Results,
    analysis: Analysis,
    models: Mapping[str, Description],
    *,
    seed: int,
) -> Document:
    sections = (
        Section.of("Finding", *chapters.findings(results), key="finding"),
        Section.of(
            "Methods",
            Section.of("Missing data", methods_text.MISSING_DATA, methods_text.scaling(results)),
            Section.of(
                "Analysis",
                methods_text.PROTOCOLS[analysis.protocol],
                methods_text.MEASURES,
                Bullets(methods_text.further_analyses(analysis, results)),
                Facts.of({"Software": f"sitefit {__version__}", "Seed": str(seed)}),
            ),
            key="methods",
        ),
        Section.of(
            "Results",
            Section.of("Patients", *chapters.participants(results)),
            *chapters.main_results(results),
            key="results",
        ),
    )
    supplement = (
        Section.of("Models", *(Section.of(name, *model_card(model)) for name, model in models.items())),
        Section.of(
            "Adaptation and verdicts",
            methods_text.methods_run(analysis, results),
            methods_text.threshold(analysis, analysis.methods),
            methods_text.VERDICT,
        ),
        *chapters.supplement(results),
    )
    return Document(
        title=listed(list(models)),
        subtitle="Evaluation on local patients",
        opening=(EXACT, *answer.warnings(results)),
        sections=sections,
        supplement=supplement,
        simulated=results.simulated,
    ).numbered()
