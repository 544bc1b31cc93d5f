"""A saved model reads one patient exactly as it read its cohort."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit.models import build
from sitefit.models.model import Model
from sitefit_agent import Scorer, develop, evaluate, predict
from sitefit_agent.data.dataset import Dataset
from tests.support import refusals
from tests.support.advice import follow
from tests.support.command import sitefit

EQUATION = """
name = "kidney"
outcome = "died"
threshold = 0.2
intercept = -4
[features.creatinine]
unit = "µmol/L"
possible = [5, 3000]
coefficient = 0.02
[features.crp]
unit = "mg/L"
coefficient = 0.01
[features.diabetes]
kind = "binary"
coefficient = 0.7
"""
MAPPING = """
[columns.creatinine]
column = "ZQ_KREA"
unit = "mg/dL"
missing = [77]
[columns.crp]
unit = "mg/L"
[columns.diabetes]
column = "ZQ_DM"
values = { 1 = 0, 2 = 1 }
"""
PATIENT = {"ZQ_KREA": 1.1, "crp": 12, "ZQ_DM": 1}
MICROMOLES = 1e4 / 113.12


def risk(creatinine=1.1 * MICROMOLES, crp=12, diabetes=0):
    return 1 / (1 + np.exp(4 - 0.02 * creatinine - 0.01 * crp - 0.7 * diabetes))


def near(expected):
    return pytest.approx(expected, rel=1e-3)


def alone(model, mapping=None, **cells):
    return predict(model, pd.DataFrame([cells]), mapping=mapping).risk[0]


def stating(**columns):
    return Dataset.model_validate({"columns": columns})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A simulated cohort in a site's own headings, codes and units."""
    folder, random = tmp_path_factory.mktemp("site"), np.random.default_rng(3)
    frame = pd.DataFrame({"ZQ_KREA": random.lognormal(0.1, 0.4, 800).round(2)})
    frame["crp"], frame["ZQ_DM"] = random.lognormal(3, 1, 800).round(), random.integers(1, 3, 800)
    frame["died"] = (random.random(800) < risk(frame.ZQ_KREA * MICROMOLES, frame.crp, frame.ZQ_DM - 1)) * 1
    frame.loc[:9, "ZQ_KREA"] = 77
    frame.to_csv(folder / "cohort.csv", index=False)
    (folder / "kidney.toml").write_text(EQUATION, encoding="utf-8")
    (folder / "mapping.toml").write_text(MAPPING)
    build(folder / "kidney.toml").save(folder / "kidney.model")
    return folder


def assess(site, *methods):
    return evaluate(
        site / "kidney.model", site / "cohort.csv", mapping=site / "mapping.toml", methods=methods
    )


@pytest.fixture(scope="module")
def saved(site):
    return Model.from_bytes(assess(site, "as_is").adapted().to_bytes())


def test_the_commands_carry_the_mapping_and_show_it(site):
    options = ("--mapping", "mapping.toml", "--methods", "as_is", "--save", "ours.model")
    sitefit("evaluate", "kidney.model", "cohort.csv", *options, cwd=site)
    pd.DataFrame([PATIENT]).to_csv(site / "one.csv", index=False)
    answer = json.loads(sitefit("predict", "ours.model", "one.csv", "--json", cwd=site).stdout)
    assert answer["predictions"][0]["risk"] == near(risk())
    assert "mg/dL, converted to µmol/L" in answer["notes"][0] and "1 as 0, 2 as 1" in answer["notes"][0]
    shown = " ".join(sitefit("model", "show", "ours.model", cwd=site).stdout.split())
    assert "ZQ_KREA" in shown and "77 as missing" in shown and "1 as 0, 2 as 1" in shown


@pytest.mark.parametrize("method", ["as_is", "recalibrate", "site_specific"])
def test_each_patient_alone_has_the_risk_of_the_cohort(site, method):
    model, cohort = assess(site, method).adapted(), pd.read_csv(site / "cohort.csv")
    mapped = predict(model.without_codings(), cohort, mapping=site / "mapping.toml").risk.tolist()
    assert predict(model, cohort).risk.tolist() == mapped
    scorer = Scorer(model)
    singly = [scorer.score_patients([row]).table["risk"][0].as_py() for row in cohort[:40].to_dict("records")]
    assert singly == mapped[:40]


@pytest.mark.parametrize("repeated", [False, True])
def test_units_are_not_judged_again(site, saved, repeated):
    dialysis = pd.DataFrame([PATIENT | {"ZQ_KREA": 11.0}] * 30)
    risks = predict(saved, dialysis, mapping=site / "mapping.toml" if repeated else None).risk
    assert risks.tolist() == near([risk(11 * MICROMOLES)] * 30)


def test_a_file_that_changed_its_unit_unsaid_is_refused(saved, tmp_path):
    with refusals.impossible_in_saved_unit() as refusal:
        alone(saved, **PATIENT | {"ZQ_KREA": 90})
    mapping = follow(str(refusal.value), "µmol/L", tmp_path / "m.toml")
    assert alone(saved, mapping, **PATIENT | {"ZQ_KREA": 90}) == near(risk(90))


def test_what_a_mapping_or_a_heading_states_overrides_that_alone(saved):
    assert alone(saved, stating(diabetes={"values": {"1": 1, "0": 0}}), **PATIENT) == near(risk(diabetes=1))
    assert alone(saved, stating(crp={"unit": "mg/dL"}), **PATIENT) == near(risk(crp=120))
    assert alone(saved, stating(creatinine={"missing": [0]}), **PATIENT) == near(risk())
    headed = {"Krea (µmol/L)": 20, "crp": 12, "ZQ_DM": 1}
    assert alone(saved, stating(creatinine={"column": "Krea (µmol/L)"}), **headed) == near(risk(20))


def test_a_code_that_the_cohort_never_had_stops_however_rare(saved, tmp_path):
    batch = pd.DataFrame([PATIENT] * 200 + [PATIENT | {"ZQ_DM": 0}])
    with refusals.code_not_in_saved_coding() as refusal:
        predict(saved, batch)
    found = predict(saved, batch, mapping=follow(str(refusal.value), "no value", tmp_path / "m.toml"))
    assert found.risk[0] == near(risk()) and found.imputed[200] == "diabetes"


def test_the_models_own_names_are_read_in_its_own_terms(saved):
    assert alone(saved, creatinine=90, crp=12, diabetes=0) == near(risk(90))
    both = pd.DataFrame({"creatinine": [77, 90], "crp": 12, "diabetes": [0, 1]})
    assert predict(saved, both).risk.tolist() == near([risk(77), risk(90, diabetes=1)])


@pytest.mark.parametrize(("condition", "diabetes"), [("as the cohort's", 0), ("own terms", 1)])
def test_a_renamed_column_with_two_readings_is_asked_about(saved, tmp_path, condition, diabetes):
    cells = {"ZQ_KREA": 1.1, "crp": 12, "diabetes": 1}
    with refusals.yes_or_no_unsettled() as refusal:
        alone(saved, **cells)
    mapping = follow(str(refusal.value), condition, tmp_path / "m.toml")
    assert alone(saved, mapping, **cells) == near(risk(diabetes=diabetes))


def test_another_column_does_not_inherit_the_cohorts_unit(saved):
    with refusals.unit_unsettled():
        alone(saved, stating(crp={"column": "other"}), ZQ_KREA=1.1, other=12, ZQ_DM=1)


def test_a_feature_that_the_site_lacked_is_imputed_until_it_is_recorded(site):
    mapping = Dataset.load(site / "mapping.toml")
    mapping.columns["crp"] = mapping.columns["crp"].model_copy(update={"impute": True})
    (site / "filled.toml").write_text(EQUATION.replace("0.01", "0.01\nmissing = 5"), "utf-8")
    cohort = pd.read_csv(site / "cohort.csv").drop(columns="crp")
    model = evaluate(build(site / "filled.toml"), cohort, mapping=mapping, methods=["as_is"]).adapted()
    assert alone(model, ZQ_KREA=1.1, ZQ_DM=1) == near(risk(crp=5))
    assert alone(model, **PATIENT | {"crp": "12 mg/L"}) == near(risk())


@pytest.mark.parametrize("protocol", ["cross_fit", "holdout"])
def test_a_saved_model_is_evaluated_under_its_coding_and_says_so(site, saved, protocol):
    settings = {"methods": ["as_is"], "protocol": protocol, "subgroups": {"diabetes": {"levels": ["0", "1"]}}}
    mapped = evaluate(saved.without_codings(), site / "cohort.csv", mapping=site / "mapping.toml", **settings)
    carried = evaluate(saved, site / "cohort.csv", **settings)
    assert (carried.results.results, carried.results.subgroups) == (
        mapped.results.results,
        mapped.results.subgroups,
    )
    assert any(note.startswith("Read as the model's own cohort was: creatinine") for note in carried.notes)


@pytest.mark.parametrize(("condition", "hb"), [("now in g/dL", 160), ("truly so unusual", 16)])
def test_another_sites_cohort_is_not_evaluated_in_the_saved_unit(site, tmp_path, condition, hb):
    equation = EQUATION.partition("[")[0] + '[features.haemoglobin]\nunit = "g/L"\ncoefficient = 0.02\n'
    (tmp_path / "hb.toml").write_text(equation)
    ours = pd.read_csv(site / "cohort.csv").assign(haemoglobin=130)
    model = evaluate(build(tmp_path / "hb.toml"), ours, methods=["as_is"]).adapted()
    with refusals.one_value_unlikely_in_saved_unit() as refusal:
        evaluate(model, theirs := ours.assign(haemoglobin=16), methods=["as_is"])
    mapping = follow(str(refusal.value), condition, tmp_path / "m.toml")
    again = evaluate(model, theirs, mapping=mapping, methods=["as_is"]).adapted()
    assert alone(again, haemoglobin=16) == near(model.risks([[hb]])[0])


def test_a_developed_model_carries_its_coding_and_sheds_it(site):
    settings = {"outcome": "died", "validate": "none"}
    features = ["creatinine", "crp", "diabetes"]
    model = develop(site / "cohort.csv", features=features, mapping=site / "mapping.toml", **settings).model
    assert alone(model, **PATIENT) == model.risks([[1.1, 12, 0]])[0]
    model.save(site / "developed.model")
    sitefit("model", "strip", "developed.model", "--out", "shared.model", cwd=site)
    assert b"ZQ_" in model.to_bytes() and b"ZQ_" not in (site / "shared.model").read_bytes()
    assert not develop(site / "cohort.csv", features=["ZQ_KREA"], **settings).model.manifest.codings


def test_saving_against_the_verdict_needs_one_named_method(site):
    cohort = pd.read_csv(site / "cohort.csv")
    cohort["died"] = 1 - cohort.died
    arguments = {"models": site / "kidney.model", "data": cohort, "mapping": site / "mapping.toml"}
    with pytest.raises(BadInput, match="not to use the model"):
        evaluate(**arguments, methods=["as_is", "rethreshold"]).adapted()
    assert evaluate(**arguments, methods=["rethreshold"]).adapted().manifest.method == "rethreshold"


def test_a_model_that_was_adapted_with_no_coding_predicts_as_it_did(site):
    """Release 0.1.0 saved this from the same simulated cohort, and gave this risk."""
    model = Model.load(Path(__file__).parents[1] / "stored" / "adapted-1.model")
    assert model.digest == "94b239fd67640800b8126e23108f8ef2d4b39f3f286aa9226901159bdb0ffe17"
    risks = predict(model, site / "cohort.csv", mapping=site / "mapping.toml").risk
    assert risks[20] == pytest.approx(0.46672455834527043, rel=1e-12)


@pytest.mark.parametrize(
    ("feature", "factor", "condition"),
    [
        (Feature(name="glucose", unit="mmol/L"), 18.016, "now in mg/dL"),
        (Feature(name="depth", unit="cm", range=(4, 9)), 10, None),
    ],
)
def test_a_batch_that_plainly_contradicts_the_saved_unit_is_refused(tmp_path, feature, factor, condition):
    layers = [(np.array([[0.1]]), np.array([-1.0]))]
    model = Model.from_layers((feature,), layers, name="risk", outcome="died", threshold=0.3)
    cohort = pd.DataFrame({feature.name: np.linspace(4.5, 8, 60), "died": [0, 1] * 30})
    ours = evaluate(model, cohort, methods=["as_is"]).adapted()
    assert len(predict(ours, cohort * 2)) == 60
    with refusals.unlikely_in_saved_unit() as refusal:
        predict(ours, cohort * factor)
    unusual = follow(refusal.value, "truly so unusual", tmp_path / "unusual.toml")
    assert predict(ours, cohort * factor, mapping=unusual).risk.min() > 0.9
    if condition:
        mapping = follow(refusal.value, condition, tmp_path / "unit.toml")
        assert predict(ours, cohort * factor, mapping=mapping).risk.tolist() == near(
            predict(ours, cohort).risk.tolist()
        )


def test_a_model_whose_saved_codes_name_levels_can_be_evaluated_again():
    frame = pd.DataFrame({"sex": [1, 1, 2, 2, 2] * 20, "died": [0, 1, 0, 1, 1] * 20})
    mapping = stating(sex={"values": {"1": "female", "2": "male"}})
    model = develop(frame, outcome="died", features=["sex"], mapping=mapping, validate="none").model
    (result,) = evaluate(model, frame, methods=["as_is"]).results.results
    assert result.metrics["auroc"].value == near(7 / 12)


def test_a_gap_that_the_model_has_a_term_for_is_not_called_imputed():
    terms = [[{"feature": "a"}], [{"feature": "b"}], [{"feature": "a", "is_missing": True}]]
    features = [Feature(name="a"), Feature(name="b")]
    three = Model.from_layers(
        [*features, Feature(name="c")], [(np.ones((3, 1)), np.zeros(1))], name="m", outcome="y", threshold=0.5
    )
    fields = three.manifest.model_dump() | {"features": features, "terms": terms, "fill": [0, 0]}
    model, patient = Model.from_parts(fields, three.weights), {"a": None, "b": None}
    found = Scorer(model).score_one(patient)
    assert (found.imputed, found.missing, found.score) == (["b"], ["a"], pytest.approx(1 / (1 + np.exp(-1))))
    table = predict(model, pd.DataFrame([patient, {"a": 1, "b": 1}]))
    assert (table.imputed.tolist(), table.missing.tolist()) == (["b", ""], ["a", ""])
