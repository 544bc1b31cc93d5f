"""Reading a simulated extract of 25 features into a cohort, against a bare read by pandas.

python -m benchmarks.reading [ROWS ...] [--decimals N]

Each time is the median of three processes, as a file is read once in a process. Imports are not timed.
"""

import argparse
import json
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.harness import report

NAMES = [f"x{index}" for index in range(25)]
QUERY = "SELECT * FROM extract"
# The rows that are written in each other format.
FORMATS = {".parquet": 500_000, ".db": 100_000, ".xlsx": 20_000, ".sav": 100_000}


def write_extract(path, rows, decimals):
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    generator = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, 100_000):
            size = min(100_000, rows - start)
            values = generator.normal(50, 10, (len(NAMES), size)).round(decimals)
            death = generator.random(size) < 1 / (1 + np.exp(7 - values[0] / 10))
            columns = {
                name: pa.array(column, mask=generator.random(size) < 0.05)
                for name, column in zip(NAMES, values, strict=True)
            }
            table = pa.table({**columns, "death": death.astype(int)})
            csv.write_csv(table, file, csv.WriteOptions(include_header=start == 0))


def write_as(path, frame):
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            frame.to_sql("extract", database, index=False)
    elif path.suffix == ".sav":
        import pyreadstat

        pyreadstat.write_sav(frame, path)
    else:
        (frame.to_excel if path.suffix == ".xlsx" else frame.to_parquet)(path, index=False)


def with_sitefit(path):
    import numpy as np
    import sqlalchemy.dialects.sqlite  # noqa: F401

    from sitefit.domain.feature import Feature
    from sitefit_agent.data.dataset import Dataset
    from sitefit_agent.data.read import parquet, query, statistical, workbook  # noqa: F401
    from sitefit_agent.data.snapshot import Snapshot

    dataset = Dataset(url=f"sqlite:///{path}", query=QUERY) if path.suffix == ".db" else Dataset(file=path)
    start = time.perf_counter()
    snapshot = Snapshot.read(dataset)
    read = time.perf_counter() - start
    cohort = snapshot.cohort([Feature(name=name) for name in NAMES], "death")
    seconds = time.perf_counter() - start
    return {"read": read, "all": seconds, "means": np.nanmean(cohort.values, axis=0).round(6).tolist()}


def with_pandas(path):
    import pandas as pd
    import pyarrow.dataset
    import pyarrow.parquet  # noqa: F401
    import pyreadstat  # noqa: F401
    import python_calamine  # noqa: F401

    read = {
        ".csv": pd.read_csv,
        ".parquet": pd.read_parquet,
        ".db": lambda path: pd.read_sql(QUERY, sqlite3.connect(path)),
        ".xlsx": lambda path: pd.read_excel(path, engine="calamine"),
        ".sav": pd.read_spss,
    }[path.suffix]
    start = time.perf_counter()
    frame = read(path)
    return {"read": time.perf_counter() - start, "means": frame[NAMES].mean().round(6).tolist()}


CASES = {"sitefit": with_sitefit, "pandas": with_pandas}


def measure(case, path):
    command = [sys.executable, "-m", "benchmarks.reading", "--case", case, "--file", path]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def compare(path):
    """Seconds to read it, to check, code and order it too, and for pandas to read it."""
    rounds = [[measure(case, path) for case in CASES] for _ in range(3)]
    assert all(ours["means"] == theirs["means"] for ours, theirs in rounds)
    seconds = ((ours["read"], ours["all"], theirs["read"]) for ours, theirs in rounds)
    return map(statistics.median, zip(*seconds, strict=True))


def text_file(folder, rows, decimals):
    write_extract(path := folder / "extract.csv", rows, decimals)
    read, checked, bare = compare(path)
    report(f"Read, check and code {rows:,} rows × 25, {decimals} decimals", checked, bare, within=1.2)
    print(f"  the read alone: {read:.3g} s, {read / bare:.2f}× its time", flush=True)


def other_formats(folder, decimals):
    import pandas as pd

    write_extract(source := folder / "extract.csv", max(FORMATS.values()), decimals)
    frame = pd.read_csv(source)
    for suffix, rows in FORMATS.items():
        write_as(path := source.with_suffix(suffix), frame[:rows])
        read, _, bare = compare(path)
        print(
            f"Read {suffix}, {rows:,} rows: {read:.3g} s, baseline {bare:.3g} s: {read / bare:.2f}× its time"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", help="for the CSV file alone")
    parser.add_argument("--decimals", type=int, default=2)
    parser.add_argument("--case", choices=CASES, help=argparse.SUPPRESS)
    parser.add_argument("--file", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case:
        print(json.dumps(CASES[options.case](options.file)))
        return
    with tempfile.TemporaryDirectory() as folder:
        for rows in options.rows or (500_000, 5_000_000):
            text_file(Path(folder), rows, options.decimals)
        if not options.rows:
            other_formats(Path(folder), options.decimals)


if __name__ == "__main__":
    main()
