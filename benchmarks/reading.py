"""Reading a simulated extract of 25 features into a cohort, against a bare read by pandas.

python -m benchmarks.reading [ROWS] [--shape NAME]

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

from benchmarks.extracts import LEVELS, NAMES, SHAPES, write_extract
from benchmarks.harness import report

QUERY = "SELECT * FROM extract"
USUAL_SHAPE = "two decimals"
USUAL_ROWS = 500_000
# The rows that are written in each other format.
FORMATS = {".parquet": 500_000, ".db": 100_000, ".xlsx": 20_000, ".sav": 100_000}


def write_as(path, frame):
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            frame.to_sql("extract", database, index=False)
    elif path.suffix == ".sav":
        import pyreadstat

        pyreadstat.write_sav(frame, path)
    else:
        (frame.to_excel if path.suffix == ".xlsx" else frame.to_parquet)(path, index=False)


def clocks():
    return time.perf_counter(), time.process_time()


def with_sitefit(path, shape):
    import numpy as np
    import sqlalchemy.dialects.sqlite  # noqa: F401

    from sitefit.domain.feature import Feature
    from sitefit_agent.data.dataset import Dataset
    from sitefit_agent.data.read import parquet, query, statistical, workbook  # noqa: F401
    from sitefit_agent.data.snapshot import Snapshot

    source = {"url": f"sqlite:///{path}", "query": QUERY} if path.suffix == ".db" else {"file": path}
    dataset = Dataset(**source, **({"patient_id": "patient", "date": "admitted"} if shape.visits else {}))
    features = [
        Feature(name=name)
        if name in shape.measured
        else Feature(name=name, kind="categorical", levels=LEVELS)
        for name in NAMES
    ]
    start = clocks()
    snapshot = Snapshot.read(dataset)
    read = time.perf_counter() - start[0]
    cohort = snapshot.cohort(features, "death")
    seconds, processor = np.subtract(clocks(), start)
    means = np.nanmean(cohort.values, axis=0).round(6).tolist()
    return {"read": read, "seconds": seconds, "processor": processor, "means": means}


def with_pandas(path, shape):
    import numpy as np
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
    start = clocks()
    frame = read(path)
    seconds, processor = np.subtract(clocks(), start)
    places = {level: place for place, level in enumerate(LEVELS)}
    columns = (frame[name] if name in shape.measured else frame[name].map(places) for name in NAMES)
    return {"seconds": seconds, "processor": processor, "means": [each.mean().round(6) for each in columns]}


CASES = {"sitefit": with_sitefit, "pandas": with_pandas}


def measure(case, path, shape):
    command = [sys.executable, "-m", "benchmarks.reading", "--case", case, "--file", path, "--shape", shape]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def compare(path, shape):
    """The median of each figure, for sitefit and for pandas."""
    rounds = [[measure(case, path, shape) for case in CASES] for _ in range(3)]
    assert all(ours.pop("means") == theirs.pop("means") for ours, theirs in rounds)
    return (
        {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}
        for runs in zip(*rounds, strict=True)
    )


def text_file(folder, rows, shape):
    write_extract(path := folder / "extract.csv", rows, SHAPES[shape])
    ours, bare = compare(path, shape)
    report(f"Read, check and code {rows:,} rows, {shape}", ours["seconds"], bare["seconds"], within=1.2)
    print(
        f"  the read alone: {ours['read']:.3g} s, {ours['read'] / bare['seconds']:.2f}× its time; "
        f"the whole in processor time: {ours['processor'] / bare['processor']:.2f}×",
        flush=True,
    )


def other_formats(folder):
    import pandas as pd

    write_extract(source := folder / "extract.csv", max(FORMATS.values()), SHAPES[USUAL_SHAPE])
    frame = pd.read_csv(source)
    for suffix, rows in FORMATS.items():
        write_as(path := source.with_suffix(suffix), frame[:rows])
        ours, bare = compare(path, USUAL_SHAPE)
        print(
            f"Read {suffix}, {rows:,} rows: {ours['read']:.3g} s, baseline {bare['seconds']:.3g} s: "
            f"{ours['read'] / bare['seconds']:.2f}× its time",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", help="for one CSV file alone")
    parser.add_argument("--shape", choices=SHAPES, help="for one CSV file alone")
    parser.add_argument("--case", choices=CASES, help=argparse.SUPPRESS)
    parser.add_argument("--file", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case:
        print(json.dumps(CASES[options.case](options.file, SHAPES[options.shape])))
        return
    with tempfile.TemporaryDirectory() as folder:
        if options.rows or options.shape:
            text_file(Path(folder), options.rows or USUAL_ROWS, options.shape or USUAL_SHAPE)
            return
        for shape in SHAPES:
            text_file(Path(folder), USUAL_ROWS, shape)
        text_file(Path(folder), 10 * USUAL_ROWS, USUAL_SHAPE)
        other_formats(Path(folder))


if __name__ == "__main__":
    main()
