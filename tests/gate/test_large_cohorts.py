"""A large cohort's designs and fingerprints are made on demand, and give what a small one's would."""

from dataclasses import replace

import numpy as np
import pytest

from sitefit import Model
from sitefit.protocol.plan import Analysis
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.learning.adapt import Adaptation
from tests.support.releases import Site, logistic, patients


class Large(Cohort):
    is_large = True


def as_large(cohort):
    return Large(**vars(cohort))


def network():
    weights = np.random.default_rng(0).random((3, 4))
    layers = [(weights[:2], np.zeros(4)), (weights[2:].T, np.zeros(1))]
    return Model.from_layers(
        logistic().features, layers, name="m", outcome="y", threshold=0.2, scaling="local"
    )


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (network, "recalibrate"),
        (logistic, "site_specific"),
        pytest.param(network, "fine_tune", marks=pytest.mark.slow),
        pytest.param(network, "site_specific", marks=pytest.mark.slow),
    ],
)
def test_a_method_gives_the_same_risks(model, method):
    frame, model = patients(9000, slope=2), model()
    frame.loc[::7, "x"] = np.nan
    cohort = Snapshot.of(frame).cohort(model.features, "y")
    analysis = Analysis(fine_tune={"epochs": 2, "learning_rate": 0.01})
    held, made = (Adaptation(model, each, analysis, 0).run(method) for each in (cohort, as_large(cohort)))
    np.testing.assert_allclose(made.predictions.logit, held.predictions.logit, atol=1e-6)
    assert made.threshold == pytest.approx(held.threshold, abs=1e-6)


@pytest.mark.parametrize("identified", [True, False])
def test_the_ledger_gets_the_same_bytes(identified):
    small, large, frame = Site(identified=identified), Site(identified=identified), patients(1200)
    for rows in (frame[:400], frame[:500], frame):
        small.submit(rows)
        [section] = small.local.sections
        cohorts = {name: as_large(cohort) for name, cohort in section.cohorts.items()}
        large.judge(small.pinned, replace(small.local, sections=(replace(section, cohorts=cohorts),)))
        assert large.entries == small.entries
    assert {"array", "patch"} <= {key.split("/")[0] for key in large.entries}
