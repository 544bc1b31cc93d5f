import re

import pytest

from sitefit.domain.codes import Code
from sitefit.domain.method import METHODS
from sitefit.errors import BadInput, SitefitError
from sitefit.protocol.plan import FOLDS
from sitefit_agent.gate.policy import FITS, Policy, training_passes
from sitefit_agent.learning.development.baseline import LEARNING_RATES, MOST_EPOCHS
from tests.support.releases import logistic, pin


def test_with_no_file_the_defaults_hold(tmp_path):
    policy = Policy.load(tmp_path / "policy.toml")
    assert (policy.floor, policy.max_evaluations, policy.min_population_difference) == (20, 200, 20)
    assert not policy.standing_approval and policy.loosened == ()


def test_the_template_shows_the_true_defaults_and_keeps_what_was_set(tmp_path):
    path, policy = tmp_path / "policy.toml", Policy(standing_approval=True, floor=30)
    path.write_text(policy.to_toml())
    assert Policy.load(path) == policy
    path.write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", Policy().to_toml()))
    assert Policy.load(path) == Policy()
    assert Policy.load(path).model_fields_set == set(Policy.model_fields)


def test_each_loosening_is_stamped_and_no_tightening_is():
    loose = Policy(floor=19, max_evaluations=201, min_population_difference=19, patients_per_parameter=2)
    assert loose.loosened == ("floor", "evaluations", "similar_populations", "parameters")
    assert (
        Policy(floor=21, max_evaluations=9, min_population_difference=50, patients_per_parameter=9).loosened
        == ()
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("flor = 30", '"flor" is not a known setting'),
        ("floor = 5", "floor"),
        ('standing_approval = "no"', "boolean"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, line, message):
    (tmp_path / "policy.toml").write_text(line)
    with pytest.raises(BadInput, match=message):
        Policy.load(tmp_path / "policy.toml")


def test_a_plan_that_would_train_for_too_long_is_refused():
    models = [logistic(f"m{number}") for number in range(40)]
    Policy().check_cost(pin(*models, methods=["fine_tune", "site_specific"], complete_cases=True))
    with pytest.raises(SitefitError, match="max_training_passes") as caught:
        Policy().check_cost(pin(*models, methods=["fine_tune"], fine_tune={"epochs": 1000}))
    assert caught.value.code == Code.PLAN_TOO_COSTLY


@pytest.mark.parametrize(
    ("settings", "passes"),
    [
        ({"methods": ["site_specific"], "fine_tune": {"epochs": 1}}, 1200),
        ({"methods": ["fine_tune"], "fine_tune": {"epochs": 1}}, 1206),
        ({"methods": ["site_specific"], "complete_cases": True, "imputations": 50}, 2400),
        ({"methods": ["fine_tune"], "adapted_in": "earlier"}, 0),
        ({"methods": ["as_is", "recalibrate"]}, 0),
    ],
)
def test_every_epoch_that_a_plan_can_ask_for_is_counted(settings, passes):
    assert training_passes(pin(logistic(), **settings)) == passes


def test_the_count_rests_on_what_training_does():
    assert (FOLDS + 1, len(LEARNING_RATES) * MOST_EPOCHS) == (FITS, METHODS["site_specific"].epochs)
