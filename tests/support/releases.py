"""A simulated site that runs plans through the real analysis and the real gate, and keeps a ledger."""

from dataclasses import dataclass, field
from typing import get_args

import numpy as np
import pandas as pd

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.models.model import Model
from sitefit.models.preprocessing import Preprocessing
from sitefit.models.survival import Survival
from sitefit.protocol.checking import read_release
from sitefit.protocol.plan import PinnedModel, PinnedPlan, Plan
from sitefit.results.study import study_results
from sitefit_agent.analysis import run_plan
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.gate.additions import ADDITIONS
from sitefit_agent.gate.answers import ApprovedTask, Blocked, Cleared
from sitefit_agent.gate.clashes import Kind
from sitefit_agent.gate.gate import gate
from sitefit_agent.gate.ledger import Ledger
from sitefit_agent.gate.policy import Policy

TASK = "0" * 32


def logistic(name="m", intercept=-1.0, threshold=0.2, **coefficients):
    """A model of the columns named, by default the one that `patients` draws outcomes from."""
    coefficients = coefficients or {"x": 1.0, "z": 0.5}
    width = len(coefficients)
    return Model.from_layers(
        [Feature(name=feature) for feature in coefficients],
        [(np.array([[value] for value in coefficients.values()]), np.array([intercept]))],
        name=name,
        outcome="y",
        threshold=threshold,
        preprocessing=Preprocessing(np.zeros(width), np.zeros(width), np.ones(width)),
    )


def patients(n=1000, *, seed=0, intercept=-1.0, slope=1.0):
    generator = np.random.default_rng(seed)
    x, z, w = generator.normal(size=(3, n)).round(4)
    risk = 1 / (1 + np.exp(-intercept - slope * (x + z / 2)))
    return pd.DataFrame(
        {
            "id": [f"p{seed}-{number}" for number in range(n)],
            "x": x,
            "z": z,
            "w": w,
            "sex": generator.choice(["female", "male"], n),
            "age": generator.integers(20, 95, n),
            "y": (generator.random(n) < risk).astype(int),
        }
    )


def followed(n=2000, *, seed=0, loss=0.1, by_risk=0.0, competing=0.0):
    """Simulated patients with `years` to an event, for whom `hazards()` gives the true risks.

    `loss` and `competing` are yearly hazards, and the log hazard of loss rises `by_risk` times the event's.
    """
    frame, generator = patients(n, seed=seed), np.random.default_rng([seed, 1])
    log_hazard = 0.7 * frame.x.to_numpy() + 0.3 * frame.z.to_numpy()
    hazards = [loss * np.exp(by_risk * log_hazard), 0.05 * np.exp(log_hazard), np.full(n, competing)]
    times = generator.exponential(size=(3, n)) / np.maximum(hazards, 1e-12)
    years = times.min(axis=0)
    return frame.assign(y=np.where(years > 12, 0, times.argmin(axis=0)), years=years.clip(max=12).round(5))


def hazards(name="m", horizons=(2, 5)):
    model = logistic(name, 0.0, x=0.7, z=0.3)
    baseline = np.exp(-0.05 * np.array(horizons)).tolist()
    return Model.from_layers(
        model.features,
        model.layers,
        name=name,
        outcome="y",
        threshold=0.2,
        preprocessing=model.published,
        survival=Survival(unit="years", horizons=horizons, baseline=baseline),
    )


def table(tp, fn, tn, fp):
    """Patients whom `logistic()` classes in exactly this way, each with a different risk."""
    frame = patients(tp + fn + tn + fp)
    side = np.repeat([1, -1, -1, 1], [tp, fn, tn, fp])
    return frame.assign(x=side * (1 + frame.x.abs()), z=0.0, y=np.repeat([1, 0], [tp + fn, tn + fp]))


def pin(*models, stage="evaluate", developed_at=(), **settings):
    settings = {"name": "study", "methods": ["as_is"], **settings}
    if horizon := models[0].horizon if models else None:
        settings = {"horizon": horizon.length, **settings}
    pinned = [
        PinnedModel(
            name=model.name,
            version=1,
            digest=model.digest,
            features=[feature.name for feature in model.features],
            developed_at=developed_at,
        )
        for model in models
    ]
    plan = Plan(models=[model.name for model in models], **settings)
    return PinnedPlan(
        plan=plan,
        stage=stage,
        outcome=plan.outcome or models[0].outcome,
        models=pinned,
        lead="lead",
        time_unit=horizon and horizon.unit,
    )


def follow_up_of(frame):
    """What the columns of `followed` patients, and one of sampling weights, mean."""
    timed = {"time": "years", "unit": "years", "competing": ["2"]} if "years" in frame else {}
    return timed | ({"weight": "stands_for"} if "stands_for" in frame else {})


@dataclass
class Site:
    policy: Policy = field(default_factory=Policy)
    identified: bool = True
    standing: bool = True
    entries: dict = field(default_factory=dict)
    kinds: tuple = get_args(Kind)
    accepts_heavy: bool = False

    def submit(self, frame, *models, period=None, **settings):
        """The gate's answer. Whatever it builds must also be what a coordinator accepts."""
        models = models or ([] if "develop" in settings else [logistic()])
        self.pinned = pin(*models, **settings)
        self.local = run_plan(
            self.pinned,
            "here",
            {f"{model.name}@1": model for model in models},
            Snapshot.of(frame, patient_id="id" if self.identified else None).with_follow_up(
                "y", **follow_up_of(frame)
            ),
            seed=1,
            period=period,
        )
        return self.judge(self.pinned, self.local)

    def judge(self, pinned, local):
        self.pinned, self.local = pinned, local
        task = ApprovedTask(
            id=TASK, site="here", plan=self.pinned, standing=self.standing, additions=tuple(ADDITIONS)
        )
        answer = gate(task, self.local, self.policy, self.ledger, self.kinds)
        if not isinstance(answer, Blocked):
            assert read_release(answer.content, self.pinned, task=TASK) == answer.release
        if isinstance(answer, Cleared):
            self.sign_off(answer)
        if fuller := getattr(answer, "fuller", None):
            assert read_release(fuller.content, self.pinned, task=TASK) == fuller.release
        return answer

    def sign_off(self, hold):
        self.entries |= {key: entry for key, entry in hold.entries.items() if key not in self.entries}

    @property
    def ledger(self):
        return Ledger(b"secret", self.entries)

    def release(self, frame, *models, **settings):
        answer = self.submit(frame, *models, **settings)
        if self.accepts_heavy:
            assert answer.codes in ((Code.HELD_UNEVEN_WEIGHTS,), (Code.HELD_FREQUENT_VISITOR,))
            self.sign_off(answer)
        else:
            assert isinstance(answer, Cleared), getattr(answer, "codes", answer)
        return answer.release

    def performance(self, frame, *models, **settings):
        return self.release(frame, *models, **settings).sections[0].performances[0]


def run_study(frames, *models, absent=(), **settings):
    """The results of one plan at a site for each of the `frames`."""
    models = models or [logistic()]
    releases = {
        name: [Site(identified="id" in frame).release(frame, *models, **settings)]
        for name, frame in frames.items()
    }
    features = {f"{model.name}@1": model.features for model in models}
    return study_results(pin(*models, **settings), releases, [*frames, *absent], features)
