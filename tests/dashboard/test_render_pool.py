import psutil

from tests.coordinator.scene import answer
from tests.support.command import has_ended, wait_until
from tests.support.coordinator import Coordinator
from tests.support.releases import logistic
from tests.support.visitor import Visitor


def test_drawing_survives_a_workers_death_and_no_worker_survives_the_coordinators(tmp_path):
    with Coordinator(tmp_path / "home") as served, served.client() as admin, served.enrol("north") as site:
        admin.publish(logistic())
        admin.submit({"name": "s", "models": ["m"], "methods": ["as_is"]})
        answer(site, "north", "s")
        server = psutil.Process(served.process.pid)
        with Visitor(served.url, admin.sign_in_link()) as visitor:
            assert server.children() == []
            chart = visitor.get("/studies/s/figures/forest-auroc/svg").raise_for_status().text
            [worker] = [each for each in server.children() if "spawn_main" in " ".join(each.cmdline())]
            worker.kill()
            assert visitor.get("/studies/s/figures/forest-auroc/svg").text == chart
        children = server.children()
        served.kill()
        wait_until(lambda: all(map(has_ended, children)), 30)


def test_a_report_is_drawn_again_only_once_its_study_has_changed(tmp_path):
    with Coordinator(tmp_path / "home") as served, served.client() as admin, served.enrol("north") as site:
        admin.publish(logistic())
        admin.submit({"name": "s", "models": ["m"], "methods": ["as_is"]})
        unanswered = admin.report("s")
        answer(site, "north", "s")
        answered = admin.report("s")
        assert answered != unanswered

        def workers():
            children = psutil.Process(served.process.pid).children()
            return [each for each in children if not has_ended(each) and "spawn_main" in str(each.cmdline())]

        [worker] = workers()
        worker.kill()
        wait_until(lambda: has_ended(worker))
        assert admin.report("s") == answered and not workers()
        admin.lock("s")
        assert admin.report("s") != answered
