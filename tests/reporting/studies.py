"""Records and readers that the reporting tests share."""

import shutil
import subprocess
from datetime import UTC, datetime
from xml.etree import ElementTree

from sitefit.reporting.study import StudyReport
from sitefit.rest.registry import ModelSummary
from sitefit.rest.study import PlanVersion, Revision, StoredRelease, Study
from tests.support.needs import need
from tests.support.releases import logistic, pin

# Each part would act as markup or code in one of HTML, Typst, SVG and a spreadsheet.
HOSTILE = '=<b>"x"</b> #panic() $a$ datum.y'
SETTINGS = {
    "methods": ["as_is", "recalibrate"],
    "subgroups": {"sex": ["female", "male"]},
    "cohort_table": True,
}


def report_of(results, **settings):
    pinned, now = pin(logistic(), **SETTINGS | settings), datetime(2026, 1, 1, tzinfo=UTC)
    asked = {"revision": 1, "plan": 1, "reason": "", "requested_by": "lead", "requested_at": now}
    sent = [StoredRelease(digest="a" * 64, received_at=now)]
    plan = PlanVersion(
        number=1, digest=pinned.digest, pinned=pinned, reason="", submitted_by="lead", submitted_at=now
    )
    revisions = [
        Revision(site=each.site, state="done", code=None, releases=sent, **asked) for each in results.flow
    ]
    revisions.append(Revision(site="absent", state="awaiting_approval", code=None, releases=(), **asked))
    study = Study(
        name="study",
        state="open",
        plans=[plan],
        revisions=revisions,
        developed_in=None,
        locked_at=None,
        locked_by=None,
    )
    return StudyReport(
        study=study,
        development=None,
        results=results,
        models=[ModelSummary.of(logistic(), 1)],
        releases={"a" * 64: b'{"version": "0.1.0"}'},
        versions={"sitefit": "0.1.0"},
    )


def words_in(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


def pdf_text(content, *options):
    need(shutil.which("pdftotext"), "Poppler's pdftotext is not installed")
    command = ["pdftotext", *options, "-", "-"]
    return subprocess.run(command, input=content, capture_output=True, check=True).stdout.decode()


def pdf_pages(content):
    return [" ".join(page.split()) for page in pdf_text(content).split("\f")[:-1]]
