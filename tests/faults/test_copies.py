"""A site's home that was copied. Two agents on one home are in tests/agent/test_running.py."""

import copy
import shutil
import time

from tests.support.command import wait_until


def copy_of(hospital):
    twin = copy.copy(hospital)
    twin.home = shutil.copytree(hospital.home, hospital.home.with_name(f"{hospital.name}-copy"))
    twin.log_path = twin.home.with_suffix(".log")
    return twin


def test_a_copy_stands_by_and_says_why_until_it_is_told_to_take_over(network):
    original = network.join("copied", standing=False)
    twin = copy_of(original)
    with original:
        study = network.submit(sites=("copied",))
        network.reaches(study, "copied", "awaiting_approval")
        with twin:
            wait_until(lambda: "copy" in twin.log.partition("waiting for studies")[2])
            original.home.joinpath("policy.toml").write_text("review_every_release = true\n")
            original.command("approve", study, "--yes")
            network.reaches(study, "copied", "held", "held_for_review")
            # Two agents that took turns would each undo the other's status.
            cursor = network.lead.status(study).cursor
            time.sleep(1)
            assert network.lead.status(study, cursor=cursor, wait=1).cursor == cursor
            assert not twin.events(study)

            twin.command("rotate-token")
            network.reaches(study, "copied", "awaiting_approval")
            twin.command("approve", study, "--yes")
            wait_until(lambda: "does not accept this site's token" in original.log)
            network.reaches(study, "copied", "done")
