"""The PDF report of 20 models at six simulated sites: its CPU time against a yardstick, and its peak memory.

Each step has a new process, and its imports count. The yardstick is Typst alone, setting 100,000 words of
filler. Version 0.1.0 took FIRST_RELEASE times as long as that, and the target is half.
"""

import multiprocessing
import pickle
import resource
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.harness import report

FIRST_RELEASE, MOST_MIB = 10.5, 341


def study():
    from tests.reporting.studies import SETTINGS, report_of
    from tests.support.releases import logistic, patients, run_study

    models = [logistic(f"m{at}", at / 50 - 1, x=1 - at / 40, z=0.5 + at / 60) for at in range(20)]
    frames = {f"site{seed}": patients(2500, seed=seed) for seed in range(6)}
    return pickle.dumps(report_of(run_study(frames, *models, **SETTINGS)))


def pdf(pickled):
    pickle.loads(pickled).file("pdf")
    return cost()


def yardstick():
    import typst

    typst.compile(b"#for each in range(1000) [#each #lorem(100) #parbreak()]", ignore_system_fonts=True)
    return cost()


def cost():
    """This process's CPU seconds, and its peak in MiB."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)


def apart(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main():
    pickled = apart(study)
    rounds = [(*apart(pdf, pickled), apart(yardstick)[0]) for _ in range(3)]
    ours, peak, baseline = map(statistics.median, zip(*rounds, strict=True))
    report("A PDF of 20 models, CPU time", ours, baseline, within=FIRST_RELEASE / 2)
    print(f"  its peak memory: {peak} MiB (target ≤ {MOST_MIB}): {'met' if peak <= MOST_MIB else 'MISSED'}")


if __name__ == "__main__":
    main()
