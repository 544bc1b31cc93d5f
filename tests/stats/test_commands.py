"""`sitefit metrics` and `sitefit pool`, run as a user would."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.stats.test_reference import CASES, case, close
from tests.support.command import sitefit, sitefit_json

COLUMNS = ("--outcome", "y", "--risk", "p")


def test_metrics_give_rs_answers():
    rows, r = case("o_typical")
    options = ("--threshold", 0.1, "--clinical-threshold", 0.2, "--against", "p2", "--curves")
    found = sitefit_json("metrics", CASES / "o_typical.csv", *COLUMNS, *options)
    assert (found["n"], found["events"]) == (2000, 264)
    assert [found["metrics"]["auroc"][end] for end in ("low", "high")] == close(r["delong_ci_logit"])
    assert found["metrics"]["calibration_slope"]["value"] == close(r["cal_slope"])
    assert found["metrics"]["sensitivity"]["value"] == close(183 / 264)
    assert found["benefits"][0]["net_benefit"]["value"] == close(r["net_benefit"][2]["model"])
    assert found["gains"]["auroc"]["p_value"] == close(r["paired_delong_p"])
    curve = pd.DataFrame(found["curves"]["calibration"])
    assert np.abs(np.interp(rows["p"], curve.risk, curve.observed) - rows["p"]).mean() == close(r["ici"])


def test_rows_without_an_outcome_or_a_risk_are_left_out_and_counted(tmp_path):
    (tmp_path / "a.csv").write_text("Y,P\nyes,0.9\nno,0\nno,0.4\n,0.5\nyes,NA\nyes,0.3\n")
    done = sitefit("metrics", tmp_path / "a.csv", *COLUMNS, "--json")
    found = json.loads(done.stdout)
    assert (found["n"], found["events"], found["metrics"]["auroc"]["value"]) == (4, 2, 0.75)
    assert all(words in done.stderr for words in ("no outcome", "no risk", "exactly 0 or 1"))


def test_repeat_visits_keep_their_interval(tmp_path):
    pd.concat([pd.read_csv(CASES / "o_typical.csv")] * 2).to_csv(tmp_path / "a.csv", index_label="id")
    found = sitefit_json("metrics", tmp_path / "a.csv", *COLUMNS, "--patient-id", "id")
    assert found["metrics"]["auroc"]["se"] == close(case("o_typical")[1]["delong_se"])


def test_subgroups_keep_those_not_stated_and_are_compared_with_the_largest(tmp_path):
    table = pd.read_csv(CASES / "o_typical.csv").assign(ward=["a"] * 600 + ["b"] * 1100 + [""] * 300)
    table.to_csv(tmp_path / "a.csv", index=False)
    arguments = ("metrics", tmp_path / "a.csv", *COLUMNS, "--subgroup", "ward", "--threshold", 0.1)
    groups = sitefit_json(*arguments)["subgroups"]
    assert [(group["level"], group["n"]) for group in groups] == [
        ("b", 1100),
        ("a", 600),
        ("not stated", 300),
    ]
    caught = (table.p >= 0.1)[table.y == 1].groupby(table.ward).mean()
    assert groups[1]["gaps"]["sensitivity"]["value"] == close(caught["a"] - caught["b"])
    assert "not stated: 300 rows" in sitefit(*arguments).stdout


def test_the_table_says_why_a_figure_is_missing():
    lines = sitefit("metrics", CASES / "o_constant.csv", *COLUMNS).stdout.splitlines()
    assert "Calibration slope – (every patient has the same risk)" in [
        " ".join(line.split()) for line in lines
    ]


def test_pool_gives_rs_answers():
    r, pooled = case("m_bcg")[1], sitefit_json("pool", CASES / "m_bcg.csv")
    assert [pooled[key] for key in ("value", "tau2", "i2")] == close([r["estimate"], r["tau2"], r["i2"]])
    assert [pooled["prediction_low"], pooled["prediction_high"]] == close(r["pi_k_minus_2_floored"])
    assert "-0.715 (-1.108 to -0.321)" in sitefit("pool", CASES / "m_bcg.csv").stdout


def test_one_site_is_not_pooled(tmp_path):
    (tmp_path / "a.csv").write_text("site,estimate,se\nnorth,0.5,0.1\nsouth,0.7,\n")
    pooled = sitefit_json("pool", tmp_path / "a.csv")
    assert (pooled["value"], pooled["sites"], pooled["sites_missing"]) == (None, 1, 1)
    assert "two or more sites" in pooled["reason"]


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        (("metrics", *COLUMNS), "y,p\n1,80\n0,20\n", "lie outside 0 to 1"),
        (("metrics", *COLUMNS), "y,p\n1,\n0,\n", "no row has both"),
        (("metrics", *COLUMNS), "y,risk\n1,0.8\n0,0.2\n", 'no column "p"'),
        (("metrics", *COLUMNS, "--threshold", "nan"), "y,p\n1,0.8\n0,0.2\n", "must be a risk from 0 to 1"),
        (("pool",), "estimate,se\n1,0\n2,0.1\n", "must be above 0"),
    ],
)
def test_bad_input_is_named(tmp_path, command, text, message):
    (tmp_path / "a.csv").write_text(text)
    assert message in sitefit(*command, tmp_path / "a.csv", status=2).stderr
