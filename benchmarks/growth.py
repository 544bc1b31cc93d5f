"""CPU time and memory of each feature, through each interface, at its usual size and at ten times that.

python -m benchmarks.growth [WORD ...]   runs the rows whose names hold any of the words, or else all.

Each row first runs at half its size, so that imports cannot hide how the work grows. It needs Linux.
"""

import argparse
import gc
import re
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks.growth_inputs import MAKERS, NAMES, OUTCOME, made
from benchmarks.growth_meters import SERVERS, Cost, command, console, coordinator, python, r, serve, study

# Sorting ten times the rows takes about 12 times as long, and they no longer fit the processor's cache.
MOST_GROWTH = 15
# This export is checked on one more patient for each input, so their table has 40 times the cells.
LARGER_JOBS = {"export, SQL": 4}
# A smaller cost is mostly noise, and counts as this.
LEAST = Cost(seconds=0.02, mebibytes=16)

_METHODS = "--methods as_is,rethreshold,recalibrate --subgroup sex=female,male"
_TIME = "--time years --time-unit years --horizon 5"
_RISKS = "metrics patients.csv --risk risk --against rival"
_IMPORT = "--name m --outcome y --out out.model"
_API, _PAGE = "/api/v1/studies/{}", "/studies/{}"

# ruff: noqa: E501
# fmt: off
ROWS = {
    # name: meter, usual size, of what, and the work, in which a word may name an input
    "evaluate, time to event":   (command, 20_000, "rows", f"evaluate cox.model patients.csv {_TIME} {_METHODS}"),
    "evaluate, weighted":        (command, 20_000, "rows", f"evaluate logistic.model patients.csv --weight stands_for {_METHODS}"),
    "evaluate, competing":       (python, 20_000, "rows", "rows = patients(size); site.evaluate('cox.model', rows, outcome='status', time='years', time_unit='years', competing=['2'], methods=['as_is'])"),
    "evaluate, verdict":         (python, 20_000, "rows", "rows = patients(size); site.evaluate('logistic.model', rows, methods=['as_is', 'recalibrate'])"),
    "evaluate, Word report":     (command, 20_000, "rows", f"evaluate logistic.model patients.csv {_METHODS} --report out.docx"),
    "metrics, time to event":    (command, 20_000, "rows", f"{_RISKS} --outcome status --competing 2 {_TIME}"),
    "metrics, weighted":         (command, 20_000, "rows", f"{_RISKS} --outcome {OUTCOME} --weight stands_for"),
    "study, time to event":      (study, 20_000, "rows", "cox.model outcomes.relapse = {time = 'years', time_unit = 'years'}"),
    "study, weighted":           (study, 20_000, "rows", "logistic.model weight = 'stands_for'"),
    "develop, Cox":              (command, 2_000, "rows", f"develop patients.csv --kind cox --outcome relapse {_TIME} --features {','.join(NAMES[-10:])} --resamples 50 --out out.model"),
    "episodes, held scores":     (command, 20_000, "rows", "evaluate coded.model scores.toml --lead-time 6h --methods as_is,rethreshold"),
    "episodes, from events":     (command, 200_000, "events", "evaluate coded.model hourly.toml --every 1h --methods as_is,rethreshold"),
    "extract, table":            (command, 200_000, "events", "extract table.toml --out out.csv"),
    "extract, OMOP files":       (command, 200_000, "events", "extract omop.toml --out out.csv"),
    "extract, OMOP database":    (command, 100_000, "events", "extract database.toml --out out.csv"),
    "extract, FHIR":             (command, 20_000, "events", "extract fhir.toml --out out.csv"),
    "import, R":                 (r, 15, "terms", "fit.R"),
    "import, coefficients":      (command, 50, "terms", f"model import terms.csv {_IMPORT}"),
    "import, OHDSI":             (command, 50, "terms", f"model import ohdsi.folder {_IMPORT}"),
    "import, ONNX":              (command, 50, "trees", f"model import stacked.onnx --rows rows.csv {_IMPORT}"),
    "import, XGBoost":           (python, 50, "trees", "imported('boosted.pickle')"),
    "import, calibrated forest": (python, 50, "trees", "imported('stacked.pickle')"),
    "export, SQL":               (command, 50, "terms", "model export terms.model --to sql --out out.sql"),
    "export, ONNX":              (command, 50, "trees", "model export boosted.model --to onnx --out out.onnx"),
    "exported SQL":              (python, 20_000, "rows", "sql = Path('exported.sql').read_text(); sqlite3.connect('patients.sqlite').execute(f'SELECT {sql} FROM patients').fetchall()"),
    "exported ONNX":             (python, 20_000, "rows", "import onnxruntime; graph = onnxruntime.InferenceSession('exported.onnx'); cells = {each.name: patients(size)[each.name].to_numpy() for each in graph.get_inputs()}; graph.run(None, cells)"),
    "predict, ONNX":             (command, 2_000, "rows", "predict graph.model patients.csv"),
    "predict, SCORE2":           (command, 20_000, "rows", "predict score2.model score2.csv"),
    "predict, NEWS2":            (python, 20_000, "rows", "rows = pd.read_csv('news2.csv'); site.predict('news2.model', rows)"),
    "predict, SPSS":             (command, 20_000, "rows", "predict logistic.model patients.sav"),
    "predict, Stata":            (command, 20_000, "rows", "predict logistic.model patients.dta"),
    "predict, SAS":              (command, 20_000, "rows", "predict logistic.model patients.xpt"),
    "predict, Parquet parts":    (command, 20_000, "rows", "predict logistic.model patients.parts"),
    "predict, Excel":            (command, 2_000, "rows", "predict logistic.model patients.xlsx"),
    "predict, at a horizon":     (command, 20_000, "rows", "predict cox.model patients.csv --horizon 5"),
    "predict, REDCap":           (command, 20_000, "rows", "predict logistic.model redcap.toml"),
    "score_patients":            (python, 100, "patients", "scorer = site.Scorer(Model.load('saved.model')); some = cells(size); scorer.score_patients(some)"),
    "serve, one by one":         (serve, 100, "requests", "saved.model singly"),
    "serve, 20 batches":         (serve, 100, "patients", "saved.model together"),
    "serve, 20 FHIR bundles":    (serve, 200, "events", "coded.model bundles"),
    "predictions":               (command, 10_000, "entries", "predictions log.home --outcomes outcomes.csv --out out.csv"),
    "monitor, the log":          (command, 10_000, "entries", "monitor saved.model log.home/predictions.toml"),
    "monitor, a DataFrame":      (python, 20_000, "rows", "rows = patients(size); site.monitor('saved.model', rows, date='date', patient_id=PATIENT)"),
    "monitor, by periods":       (command, 12, "periods", "monitor saved.model months.csv --date date"),
    "results, by sites":         (coordinator, 4, "sites", f"sites {_API}/results"),
    "results, by models":        (coordinator, 2, "models", f"models {_API}/results"),
    # The search for alerts has filled the cache, and naming the plan goes past it.
    "results, by periods":       (coordinator, 4, "periods", f"periods {_API}/results?plan=1"),
    "study's page, by sites":    (coordinator, 4, "sites", f"sites {_PAGE}"),
    "study's page, by models":   (coordinator, 2, "models", f"models {_PAGE}"),
    "study's page, by periods":  (coordinator, 4, "periods", f"periods {_PAGE}"),
    "hospital's page":           (coordinator, 4, "sites", f"sites {_PAGE}?site=site-1"),
    "hospital's PDF":            (coordinator, 4, "sites", f"sites {_PAGE}/report.pdf?site=site-1"),
    "Word report, by sites":     (coordinator, 4, "sites", f"sites {_API}/report?format=docx"),
    "Word report, by models":    (coordinator, 2, "models", f"models {_API}/report?format=docx"),
    "study's history":           (coordinator, 3, "amendments", f"amendments {_PAGE}/history"),
    "console, studies":          (console, 10, "studies", "agent.home ."),
    "console, a study":          (console, 10, "studies", "agent.home studies/s1"),
    "console, data":             (console, 10, "studies", "agent.home data"),
    "console, audit log":        (console, 10, "studies", "agent.home audit"),
    "console, a search of it":   (console, 10, "studies", "agent.home audit?words=s7"),
    "console, an entry":         (console, 10, "studies", "agent.home audit/3"),
    "console, log as CSV":       (console, 10, "studies", "agent.home audit.csv"),
    "console, log as PDF":       (console, 10, "studies", "agent.home audit.pdf"),
    "agent status":              (command, 10, "studies", "agent status --home agent.home"),
    "agent audit":               (command, 10, "studies", "agent audit --home agent.home"),
}
# fmt: on


def measure(meter, size, work, folder):
    (folder := folder / str(size)).mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        for word in re.findall(r"\w+\.\w+", work):
            if word in MAKERS:
                made(word, size)
        return meter(work, size)


def keeps_pace(name, folder):
    """Prints the row."""
    meter, size, unit, work = ROWS[name]
    _, usual, large = (measure(meter, each, work, folder) for each in (size // 2, size, 10 * size))
    growth = Cost(*(more / max(less, least) for less, more, least in zip(usual, large, LEAST, strict=True)))
    print(
        f"{name:26}{meter.__name__:12}{size:>7,} {unit:10}"
        f"{usual.seconds:7.3f}{large.seconds:8.3f}{growth.seconds:6.1f}×"
        f"{usual.mebibytes:7.0f}{large.mebibytes:6.0f}{growth.mebibytes:6.1f}×",
        flush=True,
    )
    return max(growth) <= MOST_GROWTH * LARGER_JOBS.get(name, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the inputs, for profiling")
    asked = parser.parse_args()
    if not (names := [name for name in ROWS if any(word in name for word in asked.words)]):
        parser.error(f"No row has such a name. They are: {'; '.join(ROWS)}.")
    # The libraries that make the inputs are no part of the work, so the collector should not search them.
    gc.freeze()
    print(f"{'usual size':>50}{'CPU seconds':>23}{'added MiB':>21}")
    with tempfile.TemporaryDirectory() as temporary, SERVERS:
        steep = [name for name in names if not keeps_pace(name, (asked.keep or Path(temporary)).absolute())]
    sys.exit(f"These grow faster than the job: {'; '.join(steep)}." if steep else 0)


if __name__ == "__main__":
    main()
