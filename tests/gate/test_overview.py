"""The finding says where the risks are wrong, even when the pooled interval cannot."""

import pytest

from sitefit.domain.estimate import Estimate, Pooled
from sitefit.reporting.view import View
from sitefit.results.finding import finding
from sitefit.results.schema import Performance, PooledPerformance, Results
from tests.support.releases import patients, run_study

SUBJECT = {"model": "m@1", "method": "as_is"}
POOLED = "across 3 external sites, O/E is 1.84 (95% CI 0.78 to 4.34)."
UNCLEAR = f"On average its risks are not shown to be too high or too low: {POOLED}"


@pytest.mark.parametrize(
    ("ratios", "words"),
    [
        (
            (1.3, 2.0, 2.5),
            f"Its risks are too low at all 3 sites, by amounts too unlike to fix their mean: {POOLED}",
        ),
        (
            (0.5, 2.0, 2.5),
            f"{UNCLEAR} Site by site, O/E shows its risks to be too high at 1 site and too low at 2 sites.",
        ),
        ((1.0, 2.0, 2.5), f"{UNCLEAR} Site by site, O/E shows its risks to be too low at 2 sites."),
        ((1.0, 1.0, 1.0), UNCLEAR),
    ],
)
def test_calibration_in_words(ratios, words):
    def row(site, ratio):
        metrics = {"auroc": Estimate(None), "oe_ratio": Estimate(ratio, ratio - 0.1, ratio + 0.1)}
        return Performance(**SUBJECT, site=site, n=1000, events=100, metrics=metrics)

    pooled = PooledPerformance(**SUBJECT, metrics={"oe_ratio": Pooled(1.84, 0.78, 4.34, sites=3)})
    results = Results(results=tuple(map(row, "abc", ratios)), pooled=(pooled,))
    assert " ".join(finding("m@1", results)).endswith(words)


def test_a_lone_small_site_is_counted_as_its_row_shows_it():
    frames = {site: patients(3000, seed=seed, intercept=-3) for seed, site in enumerate("abc")}
    results = run_study(frames | {"small": patients(100, intercept=3)})
    shown = {row.site: row for row in View.of(results).of_method(View.of(results).results.results)}
    assert shown["small"].is_under_floor and shown["small"].metrics["oe_ratio"].low > 1
    assert "too high at 3 sites and too low at 1 site" in results.findings["m@1"]
