"""Runs the named benchmarks, or all the timed ones, each in its own process, and prints its peak memory."""

import os
import subprocess
import sys

TIMED = (
    "study",
    "bootstrap",
    "grid_search",
    "metrics",
    "reading",
    "memory",
    "serving",
    "scoring",
    "trees",
    "report",
    "features",
    "growth",
)


def run(name):
    print(f"\n== {name}", flush=True)
    process = subprocess.Popen([sys.executable, "-m", f"benchmarks.{name}"])
    _, status, usage = os.wait4(process.pid, 0)
    peak = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    print(f"  peak memory of any one process, baselines included: {peak} MiB")
    return status == 0


passed = [run(name) for name in sys.argv[1:] or TIMED]
sys.exit(not all(passed))
