"""What cells and headings state is read, and a settled column reads each patient as it read the cohort."""

import contextlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit.models.coding import Coding
from sitefit.models.equation import build
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.proposal import propose, under
from sitefit_agent.data.read.headings import split_heading
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.demo import hospitals
from sitefit_agent.local.development import develop
from sitefit_agent.local.risk_column import RiskColumn
from sitefit_agent.scoring.scorer import Scorer
from tests.agent import scene
from tests.support import refusals
from tests.support.advice import follow, options

CASES = Path(__file__).parent / "cases"


def column(heading, cells, name=None, **mapping):
    dataset = Dataset(columns={name or heading: {"column": heading, **mapping}})
    return Snapshot.of(pd.DataFrame({heading: list(map(str, cells))}), mapping=dataset)


@pytest.mark.parametrize(
    ("heading", "value", "name", "unit", "expected"),
    [
        ("Troponin (ng/mL)", 0.02, "troponin", "ng/L", 20),
        ("Procalcitonin [ng/mL] on arrival", 0.5, "pct", "ng/L", 500),
        ("IL-6, ng/mL", 0.5, "il6", "pg/mL", 500),
        ("il6_ng_per_ml", 0.5, "il6", "pg/mL", 500),
        ("IL-6 (ng/mL)", 0.5, "il6_pg_ml", None, 500),
        ("TSH (uIU/mL)", 2, "tsh", "mIU/L", 2),
        ("Urine (L/day)", 2.4, "urine", "mL/h", 100),
        ("Size..cm.", 2, "size", "mm", 20),
        ("IL.6..ng.mL.", 0.5, "il6", "pg/mL", 500),
        ("D.dimer..mg.L.DDU.", 0.4, "d_dimer", "ng/mL FEU", 800),
        ("BP..mm.Hg.", 90, "sbp", "mmHg", 90),
        ("il6_ngml", 0.5, "il6", "pg/mL", 500),
        ("size_mm", 20, "size", "cm", 2),
        ("Size/cm", 2, "size", "mm", 20),
        ("Tumour size / cm", 2, "size", "mm", 20),
        ("Height/m", 1.8, "height", "cm", 180),
        ("Birth weight/g", 3200, "birth_weight", "kg", 3.2),
        ("Age/months", 18, "age", "years", 1.5),
        ("Delay/min", 90, "delay", "hours", 1.5),
        ("IL-6/ng/mL", 0.5, "il6", "pg/mL", 500),
        ("Volume/mL", 500, "volume", "L", 0.5),
        ("CD4/uL", 500, "cd4", "10^9/L", 0.5),
        ("Dose/kg", 5, "dose", "mg/kg", 5),
        ("Cigarettes/day", 5, "cigarettes", None, 5),
        ("SizeCm", 2, "size", "mm", 20),
        ("Size (centimetres)", 2, "size", "millimeters", 20),
        ("Stay (days)", 2, "stay", "hours", 48),
        ("Tympanic (°F)", 98.6, "tympanic", "°C", 37),
        ("age_months", 18, "age", "years", 1.5),
        ("Gestation (wk)", 40, "gestation", "days", 280),
        ("Weight [lb_av]", 220.462, "weight", "kg", 100),
        ("Height ([in_i])", 70, "height", "cm", 177.8),
        ("WBC (G/L)", 7.5, "wbc", "cells/mm³", 7500),
        ("Platelets (Thousand/uL)", 250, "platelets", "10^9/L", 250),
        ("RBC (T/L)", 4.5, "rbc", "10*6/uL", 4.5),
        ("Albumin (G/L)", 35, "albumin", "g/dL", 3.5),
        ("Hb (gm/dL)", 13.5, "haemoglobin", "g/L", 135),
        ("D-dimer (mg/L DDU)", 0.4, "d_dimer", "ng/mL FEU", 800),
        ("D-dimer FEU (µg/mL)", 0.4, "d_dimer", "ng{DDU}/mL", 200),
        ("D-dimer (mg/L FEU)", 0.4, "d_dimer", "ng/mL", 400),
        ("BNP (pmol/L)", 115.47, "bnp", "pg/mL", 400),
        ("Ferritin (pmol/L)", 224.7, "ferritin", "ng/mL", 100),
        ("FiO2 (%)", 40, "fio2", "fraction", 0.4),
        ("Hct %", 42, "haematocrit", "L/L", 0.42),
        ("Urea (mg/dL)", 30, "bun", "mg/dL", 13.993),
        ("bun_max (mg/dL)", 14, "bun", "mg/dL", 14),
        ("SBP (min)", 90, "sbp", "mmHg", 90),
        ("Urine (day)", 900, "urine", "mL", 900),
        ("spo2", "97%", "spo2", "fraction", 0.97),
        ("hct", "42,5 %", "haematocrit", "%", 42.5),
        ("creatinine", "1.0 mg/dL", "creatinine", "µmol/L", 88.4),
        ("crp", "<5 mg/L", "crp", "mg/dL", 0.5),
    ],
)
def test_a_stated_unit_holds_for_any_feature(heading, value, name, unit, expected):
    values, _ = column(heading, [value], name).values([Feature(name=name, unit=unit)])
    assert values[0, 0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "heading",
    [
        "sbp_min",
        "fluid_in",
        "SBP..min.",
        "DosePerKg",
        "Died..y.n.",
        "vitamin_d",
        "urine_24_hours",
        "Died (y/n)",
        "PaO2/FiO2",
        "Dose/kg",
        "Cigarettes/day",
        "M/F",
        "Ward (2)",
        "Ca (ionised)",
    ],
)
def test_a_word_is_no_unit(heading):
    assert split_heading(heading) == (heading, None)


def test_a_unit_of_something_else_stops_the_run():
    count = Feature(name="lymphocytes", unit="10^9/L")
    for snapshot in (column("Lymphocytes (%)", [5], "lymphocytes"), column("lymphocytes", ["5%"])):
        with refusals.no_conversion_from_percent():
            snapshot.values([count])


def test_each_cell_may_have_its_own_unit():
    snapshot = column("creatinine", ["1 mg/dL", "70 umol/L", "2 mg/dL"])
    values, _ = snapshot.values([Feature(name="creatinine", unit="µmol/L")])
    np.testing.assert_allclose(values[:, 0], [88.4, 70, 176.8], 1e-4)


@pytest.mark.parametrize(
    ("name", "unit", "heading", "matches"),
    [
        ("lymphocytes", "10^9/L", "Lymphocytes (%)", False),
        ("lymphocytes", None, "lymph_pct", False),
        ("bilirubin", "µmol/L", "Bilirubin (direct)", False),
        ("calcium", "mmol/L", "Calcium (ionised)", False),
        ("calcium", "mmol/L", "Calcium (ionised, mmol/L)", False),
        ("creatinine", "µmol/L", "Creatinine (urine) (mmol/L)", False),
        ("creatinine", "µmol/L", "creatinine_max", False),
        ("troponin_i", "ng/L", "Troponin T", False),
        ("bilirubin", "µmol/L", "Bilirubin (total, mg/dL)", True),
        ("lymphocytes", "10^9/L", "Lymphs (K/uL)", True),
    ],
)
def test_only_a_unit_is_dropped_from_a_heading(name, unit, heading, matches):
    snapshot = Snapshot.of(pd.DataFrame({heading: [1.2]}))
    proposed = under(snapshot, propose(snapshot, "", [Feature(name=name, unit=unit)], {}))
    assert proposed.dataset.column(name).column == (heading if matches else None)


def test_a_proposal_asks_where_two_units_fit_and_its_comments_work():
    snapshot, crp = (
        Snapshot.of(pd.DataFrame({"CRP": np.linspace(1, 7, 31)})),
        Feature(name="crp", unit="mg/L"),
    )
    proposal = propose(snapshot, "", [crp], {})
    assert under(snapshot, proposal).dataset.column("crp").unit is None
    answered = under(snapshot, proposal.replace('# unit = "mg/dL"', 'unit = "mg/dL"'))
    assert answered.values([crp])[0].max() == 70


def test_extremes_rule_a_unit_out():
    cells = [*np.linspace(1, 20, 95), *[150] * 5]
    assert column("crp", cells).values([Feature(name="crp", unit="mg/L")])[0].max() == 150


@pytest.mark.parametrize("hospital", hospitals.HOSPITALS, ids=lambda hospital: hospital.name)
def test_the_simulated_hospitals_need_state_only_one_unit(hospital):
    frame = hospitals.simulate(hospital, most_patients=200)
    values, _ = Snapshot.of(frame, mapping=Dataset(columns={"crp": {"unit": "mg/L"}})).values(
        hospitals.FEATURES
    )
    np.testing.assert_array_equal(values, frame[list(hospitals.MEASUREMENTS)])


@pytest.mark.parametrize(
    ("file", "mapping"),
    [("percent-signs.csv", {}), ("percent-signs.csv", {"scale": 0.01}), ("percent-cells.xlsx", {})],
)
def test_risks_written_as_percentages(file, mapping):
    snapshot = Snapshot.of(CASES / file, mapping=Dataset(columns={"risk": mapping}))
    found = RiskColumn.read(snapshot, outcome="died", risk="risk").measure()
    assert (found.n, found.events, round(found.metrics["auroc"].value, 3)) == (300, 134, 0.718)
    assert found.metrics["oe_ratio"].value == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("file", ["percent-signs.csv", "percent-cells.xlsx"])
@pytest.mark.parametrize("holds", ["percent", "risk"])
def test_a_column_model_reads_percentages(tmp_path, file, holds):
    equation = tmp_path / "model.toml"
    equation.write_text(
        f'name = "m"\noutcome = "died"\nthreshold = 0.2\n[column]\nname = "risk"\nholds = "{holds}"'
    )
    model = build(equation)
    cohort = Snapshot.of(CASES / file).cohort(model.features, "died")
    assert cohort.outcome.event_rows / model.scores(cohort.values).sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("heading", ["Risk (%)", "risk_pct", "risk%", "Risk, percent"])
def test_a_heading_says_that_risks_are_percentages(heading):
    assert column(heading, [24, 0.5]).numbers(heading, within=(0, 1)).tolist() == [0.24, 0.005]
    with refusals.fractions_for_percentages():
        column(heading, [0.24, 0.5]).numbers(heading, within=(0, 1))


def test_a_measurement_that_is_mostly_not_done_has_one_slope(tmp_path):
    settings = {"outcome": "died", "features": ["lactate"], "validate": "none"}
    with refusals.most_cells_unreadable() as fault:
        develop(CASES / "mostly-not-done.csv", **settings)
    mapping = follow(fault.value, "no value", tmp_path / "dataset.toml")
    made = develop(CASES / "mostly-not-done.csv", mapping=mapping, **settings)
    assert made.model.features[0].kind == "numeric"
    assert round(made.result.apparent["auroc"].value, 3) == 0.621


@pytest.mark.parametrize(
    "dress",
    [
        "{:.1f}",
        "{:.0f}",
        "{:.1f} mmol/L",
        "{:.0f}%",
        "{:.1f}*",
        "{:.0f} H",
        "approx {:.1f}",
        "{:.0f}/80",
        "${:.2f}",
    ],
)
@pytest.mark.parametrize("filler", [[], ["#NAME?"] * 90])
def test_measurements_never_become_levels(dress, filler):
    snapshot = column("x", [*map(dress.format, np.arange(20) * 1.3), *filler])
    assert snapshot.infer_features(["x"])[0].kind == "numeric"


def test_a_range_of_ages_that_no_one_reaches_is_not_taken_for_years():
    months = np.arange(400) ** 2 // 900
    snapshot = Snapshot.of(pd.DataFrame({"age": months, "y": months % 2}))
    assert snapshot.cohort([Feature(name="age", range=(0, 170))], "y").values.max() == months.max()


def test_even_two_measurements_are_no_levels():
    assert column("x", [1.4, 2.2, *["not done"] * 9]).infer_features(["x"])[0].kind == "numeric"


@pytest.mark.parametrize(
    "levels",
    [
        ["<18", "18-39", "40-64", "65+"],
        ["<=20", "20-50", ">50"],
        ["0", "1-3", ">=4"],
        ["<0.5", "0.5-1.5", "1.5-2.5", "2.5 to 3.5", ">3.5"],
        ["1a", "1b", "2a", "3a"],
        ["1 - mild", "2 - moderate", "3 - severe"],
        ["I21.4", "I21.9", "E11.9"],
        [f"Ward {number}" for number in range(20)],
    ],
)
def test_bands_and_codes_stay_levels(levels):
    assert set(column("x", levels).infer_features(["x"])[0].levels) == set(levels)


def test_checkboxes_are_yes_and_no():
    snapshot = Snapshot.of(CASES / "redcap-checkboxes.csv")
    assert snapshot.outcomes("Status (choice=Died)").sum() == 134
    assert snapshot.infer_features(["History (choice=Stroke, TIA)"])[0].kind == "binary"


def test_a_subgroups_table_must_name_every_code():
    with refusals.codes_left_unnamed():
        column("grade", [0, 1], values={"0": "1"}).groups("grade", ["1", "2"])


# A feature, its true values' centre, and ways of writing them: heading, factor, cell and mapping.
WRITINGS = [
    (Feature(name="creatinine", unit="µmol/L"), 90, "creatinine", 1 / 88.402, "{!r}", {"unit": "mg/dL"}),
    (Feature(name="creatinine", unit="µmol/L"), 90, "Creat (mg/dL)", 1 / 88.402, "{!r}", {}),
    (Feature(name="creatinine", unit="µmol/L"), 90, "creatinine", 1 / 88.402, "{!r} mg/dL", {}),
    (Feature(name="crp", unit="mg/L"), 20, "crp", 0.1, "{!r}", {"unit": "mg/dL"}),
    (Feature(name="bilirubin", unit="µmol/L"), 12, "bilirubin", 1 / 17.104, "{!r}", {"unit": "mg/dL"}),
    (Feature(name="urea", unit="mmol/L"), 6, "lab7", 2.8014, "{!r}", {"unit": "mg/dL BUN"}),
    (Feature(name="risk", possible=(0, 1)), 0.02, "risk", 100, "{!r}%", {}),
    (Feature(name="risk", possible=(0, 100)), 10, "risk", 0.01, "{!r}", {"unit": "fraction"}),
    (Feature(name="risk", unit="%"), 1.5, "risk", 1, "{!r}", {}),
]


@pytest.mark.parametrize(("feature", "centre", "heading", "factor", "dress", "mapping"), WRITINGS)
def test_one_patient_reads_as_the_cohort_did(feature, centre, heading, factor, dress, mapping):
    truth = centre * np.random.default_rng(0).lognormal(0, 0.6, 30)
    cells = [dress.format(value) for value in (truth * factor).tolist()]
    settled = column(heading, cells, feature.name, **mapping).reading(feature).code().tally.coding
    kept = Coding.model_validate_json(settled.canonical())
    for cell, value in zip(cells, truth, strict=True):
        alone = column(heading, [cell], feature.name)
        assert alone.reading(feature).apply(kept).values[0] == pytest.approx(value, rel=1e-4)
        # With neither the record nor the mapping, the patient is read rightly or not at all.
        with contextlib.suppress(BadInput):
            assert alone.values([feature])[0][0, 0] == pytest.approx(value, rel=1e-4)


def test_a_settled_column_does_not_guess_at_what_its_cohort_never_held():
    def later(feature, cohort, cell, **mapping):
        coding = column(feature.name, cohort, **mapping).reading(feature).code().tally.coding
        coded = column(feature.name, [cell]).reading(feature).apply(coding)
        return (
            "unreadable" if coded.unreadable[0] else "impossible" if coded.impossible[0] else coded.values[0]
        )

    flag, risk = Feature(name="x", kind="binary"), Feature(name="risk", possible=(0, 100))
    assert [later(flag, [1, 2], cell, values={"1": 0, "2": 1}) for cell in (1, 2, 0)] == [0, 1, "unreadable"]
    assert [later(risk, ["24%"], cell) for cell in (30, "0.3%", 0.3)] == [30, 0.3, "unreadable"]
    assert later(Feature(name="creatinine", unit="µmol/L"), [80], -1) == "impossible"
    assert later(Feature(name="x"), ["1,5"], "1,234") == 1.234


@pytest.mark.parametrize("kind", ["binary", "numeric"])
@pytest.mark.parametrize("heading", ["Vent (0=yes, 1=no)", "Vent [Yes = 0; No = 1]", "vent 0=Y 1=N"])
def test_a_headings_legend_holds_for_a_feature(heading, kind):
    values, _ = column(heading, [0, 1, "1.0"], "vent").values([Feature(name="vent", kind=kind)])
    assert values[:, 0].tolist() == [1, 0, 0]


def test_a_headings_legend_holds_for_an_outcome():
    def outcomes(heading):
        snapshot = Snapshot.of(pd.DataFrame({heading: [0, 1, 1]}))
        return snapshot.with_outcome_column("death", heading).outcomes("death").tolist()

    assert outcomes("Status (0=dead, 1=alive)") == [1, 0, 0]
    assert outcomes("Died (1=yes)") == outcomes("Died (n=42)") == [0, 1, 1]
    with refusals.outcome_is_not_binary():
        outcomes("Status (1=alive)")


@pytest.mark.parametrize(
    ("other", "tick", "condition", "meaning"),
    [("-", "+", '"+" means yes', 0), ("", "1", "left for no", 0), ("", "yes", "not known", np.nan)],
)
def test_the_other_answer_is_not_taken_for_a_gap(tmp_path, other, tick, condition, meaning):
    frame, vent = (
        pd.DataFrame({"id": range(40), "vent": [tick] * 10 + [other] * 30}),
        Feature(name="vent", kind="binary"),
    )
    with pytest.raises(BadInput) as fault:
        Snapshot.of(frame).values([vent])
    values, _ = Snapshot.of(frame, mapping=follow(fault.value, condition, tmp_path / "m.toml")).values([vent])
    np.testing.assert_array_equal(values[:, 0], [1] * 10 + [meaning] * 30)


def test_a_column_under_a_known_name_is_the_only_one_suggested():
    frame = pd.DataFrame({"Creat (mg/dL)": [1.0], "creatine kinase": [90], "urea": [5]})
    with pytest.raises(BadInput) as fault:
        Snapshot.of(frame).values([Feature(name="creatinine", unit="µmol/L")])
    assert [each.settings for each in options(fault.value)] == [
        {"columns": {"creatinine": {"column": "Creat (mg/dL)"}}}
    ]


def test_a_feature_is_not_called_imputed_where_no_row_was_scored():
    scored = Scorer(scene.model()).score_patients(
        [{"age": 30}], Dataset(columns={"marker": {"impute": True}})
    )
    assert scored.table["risk"].null_count == 1 and not any("imputed" in note for note in scored.notes)
