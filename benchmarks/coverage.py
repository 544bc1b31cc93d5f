"""How often 95% intervals hold the true value, in seeded simulations. Pass a number of runs to change it."""

import sys
from collections import defaultdict

import numpy as np
from scipy.special import expit, ndtr

from sitefit import stats

THRESHOLD = 0.15
POPULATION = 2_000_000


def frozen_cohort(generator, patients, visits):
    """A miscalibrated model and a noisier rival. A patient's visits have related risks and outcomes."""
    patient = np.repeat(np.arange(patients), visits)

    def shared_normal():
        return 0.8 * generator.normal(size=patients)[patient] + 0.6 * generator.normal(size=len(patient))

    logit = -2.2 + 1.3 * shared_normal()
    y = ndtr(shared_normal()) < expit(0.85 * logit - 0.1)
    return y, expit(logit), expit(logit + generator.normal(0, 0.7, len(y))), patient


def frozen_estimates(y, risk, rival, patient):
    found = stats.metrics(y, risk, threshold=THRESHOLD, patient=patient) | {
        "net_benefit": stats.net_benefit(y, risk, threshold=THRESHOLD, patient=patient),
        "auroc_difference": stats.auroc_difference(y, risk, rival, patient=patient),
        "brier_gain": stats.brier_gain(y, risk, rival, patient=patient),
        "net_benefit_gain": stats.net_benefit_gain(y, risk, rival, threshold=THRESHOLD, patient=patient),
    }
    return {key: estimate for key, estimate in found.items() if estimate.low is not None}


def frozen(runs, *, patients, visits=1, population=POPULATION):
    generator, held = np.random.default_rng(1), defaultdict(list)
    truth = frozen_estimates(*frozen_cohort(generator, population, 1))
    for _ in range(runs):
        for key, estimate in frozen_estimates(*frozen_cohort(generator, patients, visits)).items():
            held[key].append(estimate.low <= truth[key].value <= estimate.high)
    return {key: np.mean(hits) for key, hits in held.items()}


def cross_fitted(runs, *, patients=1000, features=8, folds=5):
    """A linear score refitted in each fold, against a frozen one. Normal classes make true AUROCs exact."""
    generator, held = np.random.default_rng(2), defaultdict(list)
    shift = np.linspace(0.1, 0.7, features)
    published = shift + 0.15 * (-1.0) ** np.arange(features)

    def true_auroc(weights):
        return ndtr(weights @ shift / np.sqrt(2 * weights @ weights))

    for _ in range(runs):
        y = generator.random(patients) < 0.15
        x = generator.normal(size=(patients, features)) + np.outer(y, shift)
        fold = np.argsort(np.argsort(y)) % folds
        fits = np.array([x[y & (fold != k)].mean(0) - x[~y & (fold != k)].mean(0) for k in range(folds)])
        score, truth = (x * fits[fold]).sum(axis=1), np.mean([true_auroc(fit) for fit in fits])
        area, gain = (
            stats.auroc(y, score, fold=fold),
            stats.auroc_difference(y, score, x @ published, fold=fold),
        )
        held["auroc"].append(area.low <= truth <= area.high)
        held["auroc_difference"].append(gain.low <= truth - true_auroc(published) <= gain.high)
    return {key: np.mean(hits) for key, hits in held.items()}


def threshold_misses(runs, *, events, confidence):
    """How often a threshold falls short of 0.85. Scores are uniform, so sensitivity is 1 − t."""
    generator, y = np.random.default_rng(3), np.ones(events, dtype=bool)
    cuts = [
        stats.sensitivity_threshold(y, generator.random(events), confidence=confidence) for _ in range(runs)
    ]
    return np.mean(1 - np.array(cuts) < 0.85)


def pooled(runs, *, sites):
    generator, held = np.random.default_rng(4), defaultdict(list)
    for _ in range(runs):
        ses = generator.uniform(0.05, 0.25, sites)
        summary = stats.pool(generator.normal(0, np.hypot(0.25, ses)), ses)
        held["mean"].append(summary.low <= 0 <= summary.high)
        held["next site"].append(
            summary.prediction_low <= generator.normal(0, 0.25) <= summary.prediction_high
        )
    return {key: np.mean(hits) for key, hits in held.items()}


def show(title, shares):
    print(title, *(f"  {key:24}{share:6.1%}" for key, share in shares.items()), sep="\n", flush=True)


def main(runs):
    print(f"Simulated data. {runs:,} runs give a simulation error of {np.sqrt(0.95 * 0.05 / runs):.1%}.")
    show("Frozen model, 1,000 patients (target 93 to 97%)", frozen(runs, patients=1000))
    show("Frozen model, 600 patients with 3 visits each", frozen(runs, patients=600, visits=3))
    show("Cross-fitted (target: AUROC 90% or more, difference 93% or more)", cross_fitted(runs))
    show("Pooling 10 sites", pooled(runs, sites=10))
    for confidence, rule in ((None, "the empirical rule"), (0.95, "95% confidence (target 5% or less)")):
        misses = {
            f"{m} events": threshold_misses(runs, events=m, confidence=confidence) for m in (19, 30, 93, 500)
        }
        show(f"Thresholds that miss their target, by {rule}", misses)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4000)
