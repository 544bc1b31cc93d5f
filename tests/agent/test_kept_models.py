"""The models that an agent keeps carry the site's coding, and are saved by the same rule as any other."""

import pytest

from sitefit.errors import BadInput
from sitefit.models.coding import Coding
from sitefit.models.model import Model
from sitefit_agent import Scorer
from sitefit_agent.data.dataset import ColumnMapping, Dataset
from sitefit_agent.store import kept, models
from tests.agent import scene


def in_months(rows):
    return [{"ALTER": row["age"] * 12} | {key: row[key] for key in row if key != "age"} for row in rows]


def test_a_kept_model_reads_patients_as_its_study_did(site, extract):
    scene.write_rows(extract, in_months(scene.patients()))
    columns = {"age": ColumnMapping(column="ALTER", scale=1 / 12)}
    Dataset(file=extract, patient_id="id", columns=columns).save(site.home.dataset_path())
    scene.work(site, scene.hand_over(site, "first"))
    assert "Recoded or converted: age" in kept.results(site, "first").notes[0]

    model = Model.from_bytes(kept.take_model(site, "first", None, actor="Analyst").content)
    scored = Scorer(model).score_patients([{"ALTER": 720, "marker": 0.6}])
    assert scored.table["risk"].to_pylist() == [pytest.approx(0.5)]

    # The section is lost, as when a mapping is written again for another model.
    Dataset(file=extract, patient_id="id").save(site.home.dataset_path())
    scene.work(site, scene.hand_over(site, "second", adapted_in="first"))
    first, second = (kept.results(site, study).results[0].metrics for study in ("first", "second"))
    assert second["brier"].value == pytest.approx(first["brier"].value)


def test_a_coordinator_cannot_choose_the_column_that_a_feature_reads(site):
    crafted = scene.model().with_codings({"age": Coding(column="marker")})
    scene.hand_over(site, chosen=crafted)
    assert list(models.load(site, scene.pinned(chosen=crafted)).values()) == [scene.model()]


def test_saving_against_the_verdict_needs_one_named_method(site, extract):
    scene.write_rows(extract, [row | {"death": 1 - row["death"]} for row in scene.patients()])
    scene.work(site, scene.hand_over(site, "several", methods=("as_is", "rethreshold")))
    with pytest.raises(BadInput, match="not to use the model"):
        kept.take_model(site, "several", None, actor="Analyst")
    scene.work(site, scene.hand_over(site, "one", methods=("rethreshold",)))
    assert kept.take_model(site, "one", None, actor="Analyst").method == "rethreshold"
