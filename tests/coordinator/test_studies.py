"""Pinning, corrections, amendments, development and the lock."""

import io
import zipfile
from dataclasses import replace

import pytest

from sitefit.archive import Archive
from sitefit.domain.codes import Code
from sitefit.domain.statement import Statement
from sitefit.errors import BadInput
from sitefit.models.card import Card
from sitefit.models.model import Model
from sitefit.protocol.plan import PinnedPlan
from sitefit.rest.study import Amendment, Rerun
from sitefit_coordinator.refusals import Conflict, NotFound
from sitefit_coordinator.store import audit
from sitefit_coordinator.studies import lifecycle, record, registry, results, tasks
from tests.analysis.support import column_model
from tests.support.releases import logistic, patients

DEVELOP = {"models": [], "outcome": "y", "develop": {"features": [{"name": "x"}, {"name": "z"}]}}


def amend(scene, **settings):
    scene.change(lifecycle.amend, Amendment(plan=scene.plan(**settings), reason="a reviewer asked"))


def test_versions_count_from_one_and_the_same_bytes_keep_theirs(scene):
    model = logistic()
    assert [scene.publish(each).reference for each in (logistic(x=2.0), model)] == ["m@2", "m@1"]
    assert scene.read(registry.find, "m").version == 2
    with pytest.raises(NotFound, match="latest version is m@2"):
        scene.read(registry.find, "m@3")
    with pytest.raises(BadInput, match="adapted"):
        scene.publish(model.adapted(preprocessing=model.published, threshold=0.3, method="rethreshold"))


def test_a_plan_is_pinned_for_good_and_a_late_site_changes_no_digest(scene):
    for name, horizon in (("a", "28 days"), ("b", "6 months")):
        statement = Statement(eligibility="Adults", outcome_horizon=horizon, prediction_time="Arrival")
        scene.publish(logistic(name).revised(card=Card(statement=statement, developed_at=["east"])))
    scene.submit(models=["a", "b"], sites=["north"], statement={"prediction_time": "Triage"})
    scene.publish(logistic("a", x=3.0))
    scene.change(lifecycle.add_site, "east")
    pinned = PinnedPlan.model_validate(scene.task("east").plan)
    assert pinned.digest == scene.task("north").plan_digest == scene.task("east").plan_digest
    assert (pinned.plan.models, pinned.outcome, pinned.models[0].developed_at) == (
        ("a@1", "b@1"),
        "y",
        ("east",),
    )
    assert pinned.plan.statement == Statement(
        eligibility="Adults", outcome_horizon="a@1: 28 days\nb@1: 6 months", prediction_time="Triage"
    )
    with pytest.raises(Conflict, match="already in the study"):
        scene.change(lifecycle.add_site, "east")


def test_a_plan_that_cannot_run_stores_nothing(scene):
    model = logistic()
    scene.publish(Model.from_layers(model.features, model.layers, name="other", outcome="y6", threshold=0.2))
    scene.submit()
    for settings, message in [
        ({"name": "s"}, "already a study"),
        ({"models": ["absent"]}, "no model named"),
        ({"models": ["m", "m@1"]}, "named twice"),
        ({"models": ["m", "other"]}, "outcomes differ"),
        ({"sites": ["north", "south"]}, 'no site named "south"'),
        ({"adapted_in": "absent"}, "no study named"),
        ({"name": "n" * 73, **DEVELOP}, "72 characters"),
    ]:
        with pytest.raises(BadInput, match=message):
            scene.submit(**{"name": "new", **settings})
    assert scene.read(record.listing, scene.admin, 10, 0).total == 1


def test_a_check_warns_of_methods_that_a_model_declines(scene):
    scene.publish(column_model("x", "score"))
    some, every = (
        scene.read(lifecycle.check, scene.admin, scene.plan(models=["x"], methods=methods)).warnings[0]
        for methods in (["as_is", "fine_tune"], ["fine_tune"])
    )
    assert some.startswith("x@1 declines fine_tune.") and every.startswith("x@1 declines every method")


def test_a_check_warns_of_what_the_report_will_lack(scene):
    def warnings(**settings):
        return scene.read(lifecycle.check, scene.admin, scene.plan(**settings)).warnings

    bare = " ".join(warnings(outcome="y6", methods=["recalibrate"]))
    for missing in (
        "cohort_table",
        "subgroups",
        "imputations",
        "recalibration_coefficients",
        "eligibility",
        '"y6"',
    ):
        assert missing in bare
    whole = {
        "cohort_table": True,
        "subgroups": {"sex": ["female"]},
        "imputations": 5,
        "clinical_thresholds": [0.1],
    }
    assert warnings(**whole, statement=dict.fromkeys(Statement.model_fields, "Stated")) == ()


def test_cancelling_keeps_what_is_done_and_retry_respects_a_refusal(scene):
    scene.join(scene.invite("west"))
    scene.submit()
    scene.finish("north")
    scene.report("west", "refused", Code.DECLINED)
    late = scene.release("east")
    scene.change(lifecycle.cancel)
    with pytest.raises(Conflict, match="it is cancelled"):
        scene.upload("east", late)
    scene.change(lifecycle.retry)
    assert scene.states() == {"east": "queued", "north": "done", "west": "refused"}
    assert scene.sizes() == {"north": 400}


def test_a_correction_supersedes_once_it_arrives_and_erases_nothing(scene):
    scene.submit()
    first = scene.finish("north")
    scene.change(lifecycle.rerun, Rerun(site="north", reason="a ward was missing"))
    assert scene.sizes() == {"north": 400}
    assert "still show revision 1" in scene.status().tasks[1].why
    assert scene.task("north").reason == "a ward was missing"
    scene.finish("north", patients(600))
    assert scene.sizes() == {"north": 600}
    assert scene.about(results.release, first.release)


def test_answers_to_different_plans_are_never_pooled(scene):
    scene.submit()
    scene.finish("north")
    with pytest.raises(Conflict, match="same as the study's"):
        amend(scene, sites=["north"])
    amend(scene, cohort_table=True)
    scene.finish("east", patients(500))
    assert (scene.sizes(), scene.sizes(plan=1)) == ({"east": 500}, {"north": 400})
    history = [(each.site, each.plan, each.state) for each in scene.study().revisions]
    assert history == [
        ("east", 1, "cancelled"),
        ("north", 1, "done"),
        ("east", 2, "done"),
        ("north", 2, "queued"),
    ]


def test_an_amendment_from_an_old_file_keeps_a_late_site_and_respects_a_withdrawal(scene):
    for name in ("west", "south"):
        scene.join(scene.invite(name))
    scene.submit(sites=["north", "west"])
    scene.change(lifecycle.add_site, "east")
    scene.report("west", "refused", Code.WITHDRAWN)
    amend(scene, sites=["north", "west", "south"], cohort_table=True)
    assert scene.study().sites == ("north", "east", "south")


def test_an_amendment_during_development_reaches_both_stages(scene):
    scene.submit(**DEVELOP, sites=["north"])
    scene.change(lifecycle.add_site, "east")
    amend(scene, **{**DEVELOP, "develop": {"features": [{"name": "x"}]}}, sites=["north"])
    scene.finish("north", study="s-develop")
    assert scene.states() == {"north": "queued", "east": "queued"}
    assert scene.study().pinned.models[0].features == ("x",)


@pytest.fixture
def locked(scene):
    scene.submit(cohort_table=True)
    scene.finish("north")
    with pytest.raises(Conflict, match="still open"):
        scene.change(lifecycle.lock)
    scene.finish("east")
    scene.change(lifecycle.rerun, Rerun(site="east", reason="a ward was missing"))
    scene.finish("east", patients(700))
    scene.change(lifecycle.lock)
    return scene.about(results.archive)


def test_a_locked_study_is_frozen_and_rebuilds_from_its_archive(scene, locked):
    archive = Archive.from_bytes(locked)
    assert archive.rebuild() == scene.results() and len(archive.rebuild().pooled) == 1
    assert (archive.looks, len(archive.releases)) == ({"east": 2, "north": 1}, 3)
    scene.clock.now += 1000
    scene.change(lifecycle.lock)
    assert scene.about(results.archive) == locked
    for change in [
        (lifecycle.cancel,),
        (lifecycle.retry,),
        (lifecycle.add_site, "north"),
        (lifecycle.proceed,),
    ]:
        with pytest.raises(Conflict, match="is locked"):
            scene.change(*change)
    with pytest.raises(Conflict, match="is locked"):
        amend(scene, complete_cases=True)
    actions = [entry.action for entry in scene.read(audit.listing, 100, 0, "s").items]
    assert actions == [
        "study.submit",
        "task.release",
        "task.release",
        "study.rerun",
        "task.release",
        "study.lock",
    ]


def test_results_that_were_stored_before_a_field_was_added_still_agree(locked):
    archive = Archive.from_bytes(locked)
    older = replace(archive, results=archive.results.replace(b'"notes":[],"simulated"', b'"simulated"'))
    assert older.results != archive.results and older.agrees_with(archive.rebuild())


def test_an_altered_archive_is_refused(locked):
    def altered(prefix, old, new):
        with (
            zipfile.ZipFile(io.BytesIO(locked)) as source,
            zipfile.ZipFile(copy := io.BytesIO(), "w") as target,
        ):
            for name in source.namelist():
                content = source.read(name)
                target.writestr(name, content.replace(old, new) if name.startswith(prefix) else content)
        return copy.getvalue()

    for content, message in [
        (altered("releases/", b'"events":', b'"events":1'), "has been altered"),
        (altered("index.json", b'"format": 1', b'"format": 2'), "newer sitefit"),
        (locked[:-30], "cannot be read"),
        (b"", "cannot be read"),
    ]:
        with pytest.raises(BadInput, match=message):
            Archive.from_bytes(content)


def test_the_last_released_model_starts_the_second_study(scene):
    scene.publish(logistic("s-north"))
    scene.submit(**DEVELOP)
    scene.report("east", "held", Code.HELD_WEIGHTS, study="s-develop")
    scene.finish("north", study="s-develop")
    waiting = scene.status()
    assert (waiting.state, waiting.settled, waiting.tasks[0].study) == ("developing", True, "s-develop")
    assert scene.sizes() == {}
    scene.finish("east", study="s-develop")
    assert (scene.status().state, scene.states()) == ("open", {"east": "queued", "north": "queued"})
    models = {model.reference: model.released_by for model in scene.study().pinned.models}
    assert models == {"s-east@1": "east", "s-north-2@1": "north"}
    scene.finish("north")
    ran = {(row.model, row.method) for row in scene.results().results}
    assert ran == {("s-east@1", "as_is"), ("s-north-2@1", "site_specific")}
    with pytest.raises(Conflict, match="models are fixed"):
        scene.change(lifecycle.rerun, Rerun(site="east", reason="again"), study="s-develop")
    amend(scene, **{**DEVELOP, "models": ["m"]})
    assert [model.reference for model in scene.study().pinned.models] == ["m@1", *models]


def test_a_lead_goes_on_without_stragglers_once_there_is_a_model(scene):
    scene.submit(**DEVELOP)
    with pytest.raises(Conflict, match="No site has released a model"):
        scene.change(lifecycle.proceed)
    assert scene.states() == {"east": "queued", "north": "queued"}
    scene.finish("north", study="s-develop")
    scene.change(lifecycle.proceed)
    assert scene.states("s-develop") == {"east": "cancelled", "north": "done"}
    assert scene.task("east").plan["models"][0]["name"] == "s-north"


def test_a_study_whose_developers_all_failed_waits_for_a_retry(scene):
    scene.submit(**{**DEVELOP, "sites": ["east"], "develop": {**DEVELOP["develop"], "sites": ["north"]}})
    scene.report("north", "failed", Code.FIT_FAILED, study="s-develop")
    assert (scene.status().state, scene.status().failed) == ("developing", ("north",))
    scene.change(lifecycle.retry)
    scene.finish("north", study="s-develop")
    assert (scene.states(), scene.status().failed) == ({"east": "queued"}, ())


def test_each_site_scores_the_multi_site_fit_without_itself(scene):
    scene.submit(**{**DEVELOP, "develop": {**DEVELOP["develop"], "multi_site": True}})
    for study in ("s-develop", "s"):
        for site in ("north", "east"):
            scene.finish(site, study=study)
    [model] = scene.study().pinned.models
    scored = Model.from_bytes(scene.read(tasks.model_file, scene.sites["north"], model.held_out["north"]))
    assert (model.reference, scored.manifest.card.developed_at) == ("s@1", ("east",))
    with pytest.raises(NotFound):
        scene.read(tasks.model_file, scene.sites["north"], model.held_out["east"])
    assert scene.results().pooled[0].metrics["auroc"].sites == 2
    scene.change(lifecycle.lock)
    assert Archive.from_bytes(scene.about(results.archive)).looks == {"east": 2, "north": 2}


def test_a_site_that_withdraws_while_developing_is_not_asked_to_evaluate(scene):
    scene.submit(**DEVELOP)
    scene.finish("east", study="s-develop")
    scene.report("east", "refused", Code.WITHDRAWN, study="s-develop")
    scene.finish("north", study="s-develop")
    assert scene.states() == {"north": "queued"}
    assert [model.reference for model in scene.study().pinned.models] == ["s-north@1"]


@pytest.mark.parametrize("stage", ["s-develop", "s"])
def test_a_site_that_withdraws_takes_its_model_back_and_the_study_goes_on(scene, stage):
    scene.submit(**DEVELOP)
    for site in ("north", "east"):
        scene.finish(site, study="s-develop")
    scene.report("east", "refused", Code.WITHDRAWN, study=stage)
    with pytest.raises(Conflict, match="east developed it, and has withdrawn"):
        scene.submit(name="later", models=["s-east"])
    scene.submit(name="later", models=["s-north"])
    scene.finish("north")
    assert {row.model for row in scene.results().results} == {"s-east@1", "s-north@1"}


def test_a_model_released_after_a_return_is_offered(scene):
    scene.submit(**DEVELOP)
    scene.report("east", "refused", Code.WITHDRAWN, study="s-develop")
    scene.change(lifecycle.retry, "east")
    for site in ("north", "east"):
        scene.finish(site, study="s-develop")
    assert scene.read(registry.find_offered, "s-east").published_by == "site east"
