"""Coverage under median imputation, complete cases and multiple imputation. The data are simulated."""

import numpy as np

from benchmarks.simulated_site import patients, true_model
from sitefit.stats.logistic import expit
from sitefit_agent import evaluate

RUNS = 400
METRICS = ("auroc", "oe_ratio", "calibration_slope")


def with_gaps(frame, seed):
    """Missing at random: `a` is more often unrecorded for those who have the outcome, and with a high `c`."""
    generator = np.random.default_rng([seed, 1])
    unrecorded = generator.random(len(frame)) < expit((-1.5 + 1.5 * frame.y + 0.7 * frame.c).to_numpy())
    return frame.assign(a=frame.a.mask(unrecorded), b=frame.b.mask(generator.random(len(frame)) < 0.1))


def coverage(runs, *, rows=1000, imputations=20):
    """For each analysis and metric, the share of intervals that cover the value with nothing missing."""
    model, options = true_model(), {"methods": ["as_is"], "curves": False}
    area = evaluate(model, patients(300_000, 10**6), **options).results.results[0].metrics["auroc"].value
    truth, covered = dict(zip(METRICS, (area, 1, 1), strict=True)), {}
    for run in range(runs):
        frame = with_gaps(patients(rows, run), run)
        results = evaluate(
            model, frame, seed=run, complete_cases=True, imputations=imputations, **options
        ).results
        analyses = {"median": results.results} | {
            each.variant: each.results for each in results.sensitivity_analyses
        }
        for name, [row] in analyses.items():
            for key, value in truth.items():
                covered.setdefault((name, key), []).append(
                    row.metrics[key].low <= value <= row.metrics[key].high
                )
    return {case: np.mean(hits) for case, hits in covered.items()}


def main():
    print(f"Coverage of 95% intervals in {RUNS} simulated sites of 1,000 patients")
    for (name, key), share in coverage(RUNS).items():
        print(f"{name}, {key}: {share:.1%}")


if __name__ == "__main__":
    main()
