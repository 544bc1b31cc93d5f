"""A hospital's own page in a study, with no script."""

import html
import re

import pytest

from sitefit.protocol.task import Status
from tests.coordinator.scene import POLL, answer
from tests.support.releases import patients
from tests.support.visitor import Visitor, words

HERE = "/studies/each-hospital"
AWKWARD = "St Jürgen's / ../East & West?"
STATES = {
    "broke": {"state": "failed", "code": "missing_feature", "feature": "x"},
    "declines": {"state": "refused", "code": "too_few_events"},
    "ponders": {"state": "awaiting_approval"},
}
SITES = (AWKWARD, "little", *STATES)


@pytest.fixture(scope="module")
def results(served):
    clients = {site: served.enrol(site) for site in (*SITES, "elsewhere")}
    with served.client() as admin:
        admin.submit({"name": "each-hospital", "models": ["m"], "sites": SITES, "methods": ["as_is"]})
        for site, size in ((AWKWARD, 1000), ("little", 40)):
            answer(clients[site], site, "each-hospital", patients(size))
        for site, status in STATES.items():
            clients[site].report(clients[site].poll(POLL).tasks[-1].id, Status(**status))
        admin.retry("each-hospital", site="broke")
        clients["broke"].report(clients["broke"].poll(POLL).tasks[-1].id, Status(**STATES["broke"]))
        return admin.results("each-hospital")


def links(reply):
    return {
        html.unescape(text): html.unescape(to)
        for to, text in re.findall(r'<a href="([^"]+)">([^<]+)</a>', reply.text)
    }


@pytest.mark.parametrize("tab", ["", "/progress", "/history"])
def test_each_tab_links_each_site_to_its_page(results, visitor, tab):
    found = links(visitor.get(HERE + tab))
    for site in SITES:
        assert f"<h1>{site}</h1>" in html.unescape(visitor.get(found[site]).text)


@pytest.mark.parametrize(
    ("site", "said"),
    [
        ("broke", 'Failed No column at the site matches a feature. It concerns "x".'),
        ("declines", "Refused The site has too few patients"),
        ("PONDERS", "Awaiting approval The site has not approved the study yet."),
    ],
)
def test_a_site_with_no_results_has_a_page_that_says_why(results, visitor, site, said):
    reply = visitor.get(HERE, site=site)
    assert said in words(reply) and f"No results from {site.lower()}" in words(reply)
    assert "AUROC" not in reply.text and "Download" not in reply.text
    poll = html.unescape(re.search(r'data-poll="([^"]+)"', reply.text)[1])
    assert said in words(visitor.get(poll.replace("cursor=", "cursor=old")))
    assert visitor.get(f"{HERE}/report.html", site=site).status_code == 404
    assert visitor.get(f"{HERE}/figures/roc/svg", site=site).status_code == 404


def test_a_page_and_its_files_are_the_sites_own(results, visitor):
    reply = visitor.get(HERE, site=AWKWARD, model="m", metric="size")
    verdicts = {each.site: each.sentence for each in results.verdicts}
    own = verdicts[AWKWARD].split(". ")
    assert all(each in words(reply) for each in own) and verdicts["little"] not in words(reply)
    assert "There is no metric “size”, so this is AUROC." in words(reply) and "no model" not in words(reply)
    assert "little is too small" in visitor.read(HERE, site="little")
    file = visitor.get(links(reply)["HTML"])
    assert all(each in words(file) for each in own) and "Not final" in words(file)
    assert file.headers["Content-Disposition"].endswith("each-hospital-st-j%C3%BCrgen-s-east-west-m-1.html")
    chart = visitor.get(
        html.unescape(re.search(r'href="([^"]+/figures/roc/[^"]*svg[^"]+)" download', reply.text)[1])
    )
    assert "study-each-hospital-roc-curve-m-1-at-st" in chart.headers["Content-Disposition"]
    assert "ROC curve: m@1 at St" in chart.text


def test_a_page_is_only_for_the_studys_sites_and_members(results, served, admin, visitor):
    refused = visitor.get(HERE, site="elsewhere")
    assert refused.status_code == 404 and 'has no site "elsewhere"' in words(refused)
    admin.add_user("outsider", "viewer")
    with Visitor(served.url, admin.sign_in_link(user="outsider")) as outsider:
        for path in (HERE, f"{HERE}/report.html", f"{HERE}/figures/roc/titled.svg"):
            assert "no study named" in outsider.get(path, site=AWKWARD).text
        admin.add_member("each-hospital", "outsider")
        assert "The verdict on m@1 at" in outsider.read(HERE, site=AWKWARD)
