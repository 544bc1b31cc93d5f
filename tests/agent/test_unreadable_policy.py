"""Under a policy that cannot be read nothing leaves and nothing fails, and a site can still say no."""

import pytest

from sitefit_agent.consent import pending
from sitefit_agent.runtime.worker import LastSnapshot, attempt
from sitefit_agent.store import outbox, tasks
from sitefit_agent.store.site import UnreadablePolicy
from tests.agent import scene
from tests.agent.console_client import Console, words

TYPO, MENDED = "review_every_relase = true\n", "standing_approval = true\n"


def test_a_release_that_was_cleared_before_waits_until_it_is_mended(site):
    scene.work(site, scene.hand_over(site))
    site.home.policy_path.write_text(TYPO)
    assert not list(outbox.unsent(site))
    assert "waiting for policy.toml to be mended" in pending.in_words(site, "study")
    site.home.policy_path.write_text(MENDED)
    assert len(list(outbox.unsent(site))) == 1


def test_a_task_that_meets_it_is_put_off_and_does_not_fail(site):
    task = scene.hand_over(site)
    site.home.policy_path.write_text(TYPO)
    assert attempt(site, task.id, LastSnapshot(), lambda: None).postponed
    site.home.policy_path.write_text(MENDED)
    assert scene.work(site, task).status == tasks.DONE


def test_nothing_is_signed_off_and_every_page_says_why(site):
    site.home.policy_path.write_text(MENDED + "review_every_release = true\n")
    scene.work(site, scene.hand_over(site))
    site.home.policy_path.write_text(TYPO)
    with pytest.raises(UnreadablePolicy, match="review_every_relase"):
        scene.sign_off(site)
    console = Console(site)
    for path in ("/audit", "/governance", "/studies/study/results"):
        assert "The policy cannot be read" in console.read(path)
    page = console.get("/studies/study")
    assert "Nothing can be signed off" in words(page)
    console.send(page, "/refuse", name="Officer")
    assert tasks.current(site, "study").status == tasks.DECLINED
