"""The findings of Collins et al. (BMJ 2024, Figures 2 and 3), on CRASH-2 with ten columns of noise."""

from examples.collins import experiment, large_sample_auroc, with_noise
from tests.support.needs import REAL_DATA

SAMPLES = {200: 200, 1000: 200, 10_000: 20}


def main():
    frame = with_noise(REAL_DATA / "crash2.csv")
    full = large_sample_auroc(frame)
    print(f"Full data: AUROC {full:.4f}; the paper has 0.815.")
    assert abs(full - 0.815) < 0.005
    for size, count in SAMPLES.items():
        errors = experiment(frame, size, count) - full
        bias, error, spread = errors.mean(), errors.abs().mean(), errors.std()
        print(f"n = {size:,}: {len(errors)} of {count} samples gave every estimate.")
        for name in errors:
            print(f"  {name:14} bias {bias[name]:+.4f}, mean error {error[name]:.4f}, SD {spread[name]:.4f}")
        if size == 10_000:
            assert abs(bias.apparent) < 0.005
        else:
            assert bias.apparent > (0.03 if size == 200 else 0)
            assert error.bootstrap < error.split and spread.bootstrap < spread.split


if __name__ == "__main__":
    main()
