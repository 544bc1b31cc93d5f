"""Simulated patients, a model for them, and a site that is handed tasks with no coordinator."""

import csv
import json
import secrets
from datetime import date, timedelta

import numpy as np

from sitefit.domain.feature import Feature
from sitefit.models.model import Model
from sitefit.protocol.plan import PinnedModel, PinnedPlan, Plan
from sitefit.protocol.task import State, Task
from sitefit_agent.consent import approvals, binding, decisions, holds
from sitefit_agent.runtime.worker import LastSnapshot, attempt
from sitefit_agent.store import tasks
from sitefit_agent.transport import inbox

FEATURES = (Feature(name="age"), Feature(name="marker"))
OFFICER = approvals.signature("Officer", "Reviewed")


def patients(count=600, *, seed=0, days=365):
    """Rows whose outcome follows `model()`, dated evenly from the first day of 2024."""
    generator = np.random.default_rng(seed)
    age, marker = generator.normal(60, 12, count).round(1), generator.normal(0, 1, count).round(3)
    died = generator.random(count) < 1 / (1 + np.exp(3.6 - 0.05 * age - marker))
    dates = [date(2024, 1, 1) + timedelta(days=row * days // count) for row in range(count)]
    return [
        {
            "id": f"P{seed}-{row}",
            "date": dates[row],
            "age": age[row],
            "marker": marker[row],
            "death": int(died[row]),
        }
        for row in range(count)
    ]


def write_rows(path, rows):
    partial = path.with_suffix(".partial")
    with partial.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return partial.replace(path)


def weigh(home, extract):
    """Make the extract a sample in which each survivor stands for two."""
    write_rows(extract, [row | {"weight": 2 - row["death"]} for row in patients(2400)])
    settings = home / "dataset.toml"
    settings.write_text(f'weight = "weight"\n{settings.read_text()}')


def age_approvals(site):
    """Leave every approval as version 0.1.0 stored it."""
    site.policy()
    site.state.run("DELETE FROM settings WHERE name = 'standing_additions'")
    site.state.run("UPDATE decisions SET decision = json_remove(CAST(decision AS TEXT), '$.additions')")


def model(name="risk", *, intercept=-3.6):
    layers = [(np.array([[0.05], [1.0]]), np.array([intercept]))]
    return Model.from_layers(FEATURES, layers, name=name, outcome="death", threshold=0.3)


def plan(name="study", **settings):
    return Plan(**{"name": name, "models": ("risk",), "methods": ("as_is",), **settings})


def pinned(name="study", *, chosen=None, **settings):
    chosen = chosen or model()
    entry = PinnedModel(name="risk", version=1, digest=chosen.digest, features=("age", "marker"))
    return PinnedPlan(
        plan=plan(name, **settings), stage="evaluate", outcome="death", models=(entry,), lead="lead"
    )


def task_for(pinned_plan, **fields):
    described = {
        "id": secrets.token_hex(16),
        "study": pinned_plan.plan.name,
        "revision": 1,
        "state": State.QUEUED,
        "plan_digest": pinned_plan.digest,
        "plan": json.loads(pinned_plan.canonical()),
    }
    return Task(**described | fields)


def hand_over(site, name="study", *, chosen=None, revision=1, **settings):
    chosen = chosen or model()
    task = task_for(pinned(name, chosen=chosen, **settings), revision=revision)
    site.state.run("INSERT OR IGNORE INTO models VALUES (?, ?)", chosen.digest, chosen.to_bytes())
    inbox.take_in(site, task)
    return task


def work(site, task, announce=lambda: None):
    """Do the worker's part, and return the task as it then stands."""
    answer = attempt(site, task.id, LastSnapshot(), announce)
    assert not answer.note, tasks.by_id(site, task.id).cause
    return tasks.by_id(site, task.id)


def seen(site, study="study"):
    return binding.mark(site, tasks.current(site, study))


def held(site, study="study"):
    return holds.of_task(site, tasks.current(site, study))


def approve(site, study="study", signed=OFFICER, *, today=date.min):
    return decisions.approve(site, study, signed, seen=seen(site, study), today=today)


def refuse(site, study="study"):
    return decisions.refuse(site, study, OFFICER, seen=seen(site, study))


def withdraw(site, study="study"):
    return decisions.withdraw(site, study, OFFICER, seen=seen(site, study))


def sign_off(site, study="study", chosen=None):
    digests = [each.digest for each in chosen or held(site, study)]
    return decisions.sign_off(site, study, digests, OFFICER, seen=seen(site, study))


def discard(site, study="study", chosen=None):
    digests = [each.digest for each in chosen or held(site, study)]
    return decisions.discard(site, study, digests, OFFICER, seen=seen(site, study))


def hold_two_alike(site, extract):
    """Studies "first" and "second", one patient apart, each held only for review."""
    site.home.policy_path.write_text("standing_approval = true\nreview_every_release = true\n")
    work(site, hand_over(site, "first"))
    write_rows(extract, patients()[1:])
    work(site, hand_over(site, "second"))
