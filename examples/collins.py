"""Redraw Figures 2 and 3 of Collins et al. (BMJ 2024): how small samples flatter a model.

python examples/collins.py crash2.csv --out collins.pdf
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from sitefit import BadInput
from sitefit.reporting.charts.axis import Axis
from sitefit.reporting.charts.legend import GUIDE, LOOKS, Look
from sitefit.reporting.charts.plot import Point, Series
from sitefit.reporting.charts.scatter import Scatter
from sitefit.reporting.document import Document, Figure, Gallery, Section, Table
from sitefit.reporting.formats import DOCUMENT_FORMATS, format_of, write_document
from sitefit_agent import develop

NOISE = [f"noise{index}" for index in range(10)]
FEATURES = ["age", "sex", "sbp", "gcs", *NOISE]
SIZES = (200, 300, 400, 500, 1000, 5000, 10_000)
MEAN = Look("#b3200e", None, width=3)
APPROACHES = {
    "apparent": "Apparent, on all of the sample",
    "bootstrap": "Bootstrap, corrected for optimism",
    "split_apparent": "Split sample: apparent, on 70%",
    "split": "Split sample: validated, on 30%",
}


def with_noise(path):
    frame = pd.read_csv(path)
    frame[NOISE] = np.random.default_rng(0).normal(size=(len(frame), len(NOISE)))
    return frame[[*FEATURES, "death"]]


def fit(rows, **options):
    return develop(rows, outcome="death", features=FEATURES, **options).result


def large_sample_auroc(frame):
    return fit(frame, validate="none").apparent["auroc"].value


def draw(frame, share, seed):
    """By outcome and without replacement, as the authors' script does."""
    return frame.groupby("death").sample(frac=share, random_state=seed)


def aurocs(sample, seed, resamples):
    try:
        bootstrap = fit(sample, resamples=resamples, seed=seed)
        estimates = {
            "apparent": bootstrap.apparent,
            "bootstrap": bootstrap.validated,
            "split_apparent": fit(draw(sample, 0.7, seed), validate="none").apparent,
            "split": fit(sample, validate="split", seed=seed).validated,
        }
    except BadInput:
        return dict.fromkeys(APPROACHES)
    return {approach: metrics["auroc"].value for approach, metrics in estimates.items()}


def experiment(frame, size, samples, resamples=100):
    """A row for each sample that gave all four AUROCs. Some small ones separate, and give no model."""
    found = [aurocs(draw(frame, size / len(frame), seed), seed, resamples) for seed in range(samples)]
    return pd.DataFrame(found, dtype=float).dropna()


def panel(title, errors, approach, limits):
    """`errors` has, for each size, every sample's AUROCs minus the large-sample one."""
    jitter = np.random.default_rng(0)
    dots = [
        Point(size * np.exp(jitter.uniform(-0.07, 0.07)), error)
        for size, found in errors.items()
        for error in found[approach]
    ]
    means = [
        Series("Mean", tuple(Point(size * side, found[approach].mean()) for side in (0.9, 1.1)), MEAN)
        for size, found in errors.items()
    ]
    x = Axis("Patients in the sample", min(errors) * 0.8, max(errors) * 1.25, "log", ",d")
    zero = Series("", (Point(x.low, 0), Point(x.high, 0)), GUIDE)
    rows = (
        {"Patients": f"{size:,}", "Samples": str(len(found))}
        | {"Mean difference": f"{found[approach].mean():+.4f}", "SD": f"{found[approach].std():.4f}"}
        for size, found in errors.items()
    )
    return Figure(
        key=approach,
        title=title,
        reading="Each point is one sample. Above the dashed line, the estimate is optimistic.",
        alternative=f"{title}: its difference from the large-sample AUROC, by the size of the sample.",
        table=Table.of(title, rows),
        chart=Scatter((Series("One sample", tuple(dots), LOOKS[0], joined=False), zero, *means), x, limits),
        simulated=False,
    )


def main(command=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="CRASH-2, with columns age, sex, sbp, gcs and death")
    parser.add_argument("--out", type=Path, default=Path("collins.pdf"), help="a .pdf or .html")
    parser.add_argument("--samples", type=int, default=500, help="of each size")
    parser.add_argument("--small", action="store_true", help="3 samples of two sizes, to try the script")
    arguments = parser.parse_args(command)
    format_of(arguments.out, DOCUMENT_FORMATS)
    sizes, samples, resamples = ((200, 1000), 3, 20) if arguments.small else (SIZES, arguments.samples, 100)

    frame = with_noise(arguments.file)
    large = large_sample_auroc(frame)
    print(f"All {len(frame):,} patients: AUROC {large:.3f}. Mean differences from that:")
    errors = {}
    for size in sizes:
        errors[size] = experiment(frame, size, samples, resamples) - large
        means = ", ".join(f"{name} {mean:+.3f}" for name, mean in errors[size].mean().items())
        print(f"{size:,} patients ({len(errors[size])} of {samples} samples): {means}", flush=True)

    def limits(approaches):
        values = pd.concat(errors.values())[list(approaches)].to_numpy().ravel().tolist()
        return Axis.fitting("AUROC minus the large-sample AUROC", [0, *values], format="~f")

    second = panel("Apparent performance", errors, "apparent", limits(["apparent"]))
    third = [panel(title, errors, approach, limits(APPROACHES)) for approach, title in APPROACHES.items()]
    document = Document(
        title="Sample size and optimism",
        subtitle=f"After Collins et al. 2024. On all {len(frame):,} patients, the AUROC is {large:.3f}.",
        sections=(
            Section.of("After Figure 2", second, second.table, key="second"),
            Section.of("After Figure 3", Gallery(tuple(third)), *(each.table for each in third), key="third"),
        ),
    )
    write_document(arguments.out, document)


if __name__ == "__main__":
    main()
