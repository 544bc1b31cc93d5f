"""The simulated inputs of `growth`. Each is made in the current folder, at a size, when a row names it."""

import json
import pickle
import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
import tomlkit

import sitefit_agent as site
from sitefit import Model
from sitefit.files import make_private_folder
from sitefit.models import catalogue, import_model
from sitefit_agent.demo.hospitals import FEATURES, HOSPITALS, MEASUREMENTS, OUTCOME, PATIENT, simulate
from sitefit_agent.scoring.openapi import MAX_PATIENTS
from sitefit_agent.scoring.service import Service
from sitefit_agent.store import audit
from sitefit_agent.store.home import Home
from sitefit_agent.store.site import Site
from sitefit_agent.store.state import AgentState
from tests.agent import scene
from tests.support.command import free_port, sitefit

NAMES = list(MEASUREMENTS)
# The rows of a file whose size is not what grows.
SOME = 3000
# The model reads the first five of the measurements, and a hospital records them all.
CODES = {name: f"{9000 + at}-1" for at, name in enumerate(NAMES)}
DRAWN = NAMES[:5]
EVENTS_A_STAY = ENTRIES_A_STUDY = 100
MAKERS = {}


def makes(*names):
    return lambda make: MAKERS.update(dict.fromkeys(names, make)) or make


def made(name, size):
    if not Path(name).exists():
        MAKERS[name](Path(name), size)
    return name


@lru_cache(maxsize=4)
def patients(rows, seed=71):
    """25 measurements with gaps, a yes-or-no outcome, a time to an event, a sampling weight and two risks."""
    frame, random = simulate(replace(HOSPITALS[0], patients=rows), seed), np.random.default_rng(seed)
    hazard = 0.03 * (frame.crp.fillna(12) / 12) ** 0.5 * (frame.age / 64)
    times = random.exponential(size=(3, rows)) / np.stack([np.full(rows, 0.1), hazard, np.full(rows, 0.02)])
    risk = 1 - np.exp(-5 * hazard)
    return frame.assign(
        status=times.argmin(axis=0),
        relapse=(times.argmin(axis=0) == 1).astype(int),
        years=times.min(axis=0).clip(max=30).round(5),
        stands_for=random.choice([2.0, 2.5, 4.0], rows),
        risk=risk,
        rival=risk ** random.uniform(0.8, 1.2, rows),
    )


@makes("patients.csv", "patients.sav", "patients.dta", "patients.xpt", "patients.xlsx", "patients.parts")
def _patients(path, rows):
    import pyreadstat

    frame = patients(rows).astype({"date": str})
    {
        ".csv": lambda: frame.to_csv(path, index=False),
        ".sav": lambda: pyreadstat.write_sav(frame, path),
        ".dta": lambda: frame.to_stata(path, write_index=False),
        ".xpt": lambda: pyreadstat.write_xport(frame, path),
        ".xlsx": lambda: frame[NAMES].to_excel(path, index=False),
        ".parts": lambda: frame.assign(month=frame.date.str[:7]).to_parquet(path, partition_cols=["month"]),
    }[path.suffix]()


@makes("months.csv")
def _months(path, months):
    frame = patients(500 * months)
    frame.assign(date=np.datetime64("2018-01") + np.arange(len(frame)) // 500).to_csv(path, index=False)


@makes("redcap.toml")
def _redcap(path, rows):
    frame = patients(rows).rename(columns={PATIENT: "record_id"})
    visits = [
        frame[["record_id", *names]].assign(redcap_event_name=f"{event}_arm_1")
        for event, names in {"baseline": NAMES[:12], "day_1": NAMES[12:], "day_30": [OUTCOME]}.items()
    ]
    pd.concat(visits).set_index(["record_id", "redcap_event_name"]).to_csv("redcap.csv")
    path.write_text('file = "redcap.csv"\nredcap_rows = "join"\n')


@makes("logistic.model", "cox.model")
def _developed(path, _):
    settings = {"outcome": OUTCOME}
    if path.stem == "cox":
        settings = {"outcome": "relapse", "kind": "cox", "time": "years", "horizon": 5, "time_unit": "years"}
    site.develop(
        patients(SOME, 1), features=FEATURES, validate="none", name=path.stem, **settings
    ).model.save(path)


@makes("saved.model")
def _saved(path, size):
    site.evaluate(made("logistic.model", size), patients(SOME, 2), methods=["recalibrate"]).adapted().save(
        path
    )


@makes("news2.model", "score2.model")
def _catalogued(path, _):
    catalogue.model(path.stem).save(path)


@makes("news2.csv", "score2.csv")
def _catalogued_patients(path, rows):
    answers = pd.read_csv(Path(__file__).parents[1] / "tests/models/catalogue_answers" / path.name)
    names = [feature.name for feature in Model.load(made(f"{path.stem}.model", rows)).features]
    random = np.random.default_rng(3)
    pd.DataFrame({name: random.choice(answers[name], rows) for name in names}).to_csv(path, index=False)


@makes("boosted.pickle", "stacked.pickle")
def _fitted(path, trees):
    """Boosted trees are translated. A calibrated forest is carried as a graph."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from xgboost import XGBClassifier

    forest = CalibratedClassifierCV(RandomForestClassifier(trees // 2, max_depth=6, random_state=0), cv=2)
    estimator = XGBClassifier(n_estimators=trees, learning_rate=0.02, n_jobs=1)
    if path.stem == "stacked":
        estimator = make_pipeline(SimpleImputer(), forest)
    path.write_bytes(pickle.dumps(estimator.fit(patients(SOME, 1)[NAMES], patients(SOME, 1)[OUTCOME])))


def imported(name):
    estimator = pickle.loads(Path(name).read_bytes())
    return import_model(estimator, patients(SOME, 1)[NAMES], name="m", outcome=OUTCOME, threshold=0.1)


@makes("boosted.model")
def _boosted(path, trees):
    imported(made("boosted.pickle", trees)).save(path)


@makes("graph.model")
def _graph(path, _):
    imported(made("stacked.pickle", 50)).save(path)


@makes("stacked.onnx")
def _converted(path, trees):
    from skl2onnx import to_onnx

    rows = patients(SOME, 1)[NAMES].dropna()
    rows.to_csv("rows.csv", index=False)
    forest = pickle.loads(Path(made("stacked.pickle", trees)).read_bytes())[-1]
    graph = to_onnx(forest, rows.to_numpy(np.float32)[:1], options={"zipmap": False})
    path.write_bytes(graph.SerializeToString())


@makes("exported.sql", "exported.onnx")
def _exported(path, size):
    sitefit("model", "export", made("saved.model", size), "--to", path.suffix[1:], "--out", path)


@makes("patients.sqlite")
def _warehouse(path, rows):
    with closing(sqlite3.connect(path)) as database:
        patients(rows)[NAMES].to_sql("patients", database)


@makes("terms.csv")
def _terms(path, terms):
    names = ["intercept", *(f"x{at}" for at in range(terms))]
    coefficients = np.random.default_rng(4).normal(0, 0.05, terms + 1)
    pd.DataFrame({"term": names, "coefficient": coefficients}).to_csv(path, index=False)


@makes("terms.model")
def _wide(path, terms):
    sitefit("model", "import", made("terms.csv", terms), "--name", "m", "--outcome", "y", "--out", path)


@makes("ohdsi.folder")
def _ohdsi(path, terms):
    """A lasso keeps one covariate in a hundred."""
    ids = list(range(1102, 100_000 * terms + 1102, 1000))
    betas = [{"covariateIds": each, "betas": 0.05 * (at % 100 == 0)} for at, each in enumerate(ids)]
    tidy = {"normFactors": {"covariateId": ids, "maxValue": [1] * len(ids)}}
    path.mkdir()
    (path / "model.json").write_text(json.dumps({"modelType": "logistic", "coefficients": betas}))
    (path / "preprocessing.json").write_text(json.dumps({"tidyCovariates": tidy}))


@makes("fit.R")
def _fit(path, terms):
    """Each input has a spline of three terms."""
    path.write_text(f"""{sitefit("model", "r-script").stdout}
set.seed(5); cohort <- data.frame(matrix(rnorm({SOME * (terms // 3)}), {SOME}))
formula <- reformulate(sprintf("splines::ns(%s, 3)", names(cohort)), "y")
cohort$y <- rbinom({SOME}, 1, plogis(cohort$X1 - 1))
fit <- glm(formula, binomial, cohort); held <- sum(gc(reset = TRUE)[, 2])
seconds <- system.time(sitefit_equation(fit, "fit.toml", threshold = 0.2))
cat("", sum(seconds[1:2]), sum(gc()[, 6]) - held)
""")


def stays_and_events(stays):
    random, count = np.random.default_rng(6), stays * EVENTS_A_STAY
    admitted = np.datetime64("2024-01-01T00:00:00") + random.integers(3e7, size=stays).astype("m8[s]")
    who, what = random.integers(stays, size=count), random.integers(len(NAMES), size=count)
    medians = np.array([each.median for each in MEASUREMENTS.values()])
    events = {
        "stay": who + 1,
        "time": (admitted[who] + random.integers(72 * 3600, size=count).astype("m8[s]")).astype(str),
        "item": pd.Categorical.from_codes(what, list(CODES.values())),
        "value": (medians[what] * random.lognormal(0, 0.03, count)).round(2),
        "unit": pd.Categorical([each.unit for each in MEASUREMENTS.values()])[what],
    }
    left, onset = (admitted + np.timedelta64(hours, "h") for hours in (72, 60))
    died = random.random(stays) < 0.1
    cohort = {"stay": np.arange(stays) + 1, "admitted": admitted.astype(str), "left": left.astype(str)}
    cohort |= {OUTCOME: died.astype(int), "onset": np.where(died, onset.astype(str), "")}
    return pd.DataFrame(cohort), pd.DataFrame(events)


def observations(events):
    for at, (stay, time, item, value, unit) in enumerate(events.itertuples(index=False)):
        kind = {"system": "http://terminology.hl7.org/CodeSystem/observation-category", "code": "laboratory"}
        yield {
            "resourceType": "Observation",
            "id": f"{at:036}",
            "meta": {"lastUpdated": "2025-01-01T00:00:00Z"},
            "status": "final",
            "category": [{"coding": [kind]}],
            "code": {"coding": [{"system": "http://loinc.org", "code": item, "display": "Simulated"}]},
            "subject": {"reference": f"Patient/{stay}"},
            "effectiveDateTime": f"{time}Z",
            "valueQuantity": {"value": value, "unit": unit, "system": "http://unitsofmeasure.org"},
        }


def person(stay):
    return {"resourceType": "Patient", "id": str(stay), "gender": "female", "birthDate": "1960-05-06"}


def _omop(stays, events):
    concepts = {"concept_id": np.arange(len(NAMES)) + 3000, "concept_code": list(CODES.values())}
    born = {"gender_concept_id": 8532, "year_of_birth": 1960}
    measured = {"measurement_date": events.time.str[:10], "measurement_datetime": events.time}
    measured |= {"measurement_concept_id": events.item.cat.codes.astype(int) + 3000}
    measured |= {"value_as_number": events.value, "unit_source_value": events.unit}
    return {
        "concept": concepts | {"vocabulary_id": "LOINC", "domain_id": "Measurement", "concept_name": NAMES},
        "person": {"person_id": stays.stay} | born,
        "measurement": {"person_id": events.stay} | measured,
    }


@makes("table.toml", "omop.toml", "database.toml", "fhir.toml", "hourly.toml")
def _events(path, count):
    (stays, events), kind = stays_and_events(count // EVENTS_A_STAY), path.stem
    stays.to_csv("stays.csv", index=False)
    (folder := Path(kind)).mkdir(exist_ok=True)
    source, window, more = {kind: kind}, ["0h", "24h"], {}
    if kind == "fhir":
        for name, resources in {
            "Patient": map(person, stays.stay),
            "Observation": observations(events),
        }.items():
            with (folder / f"{name}.ndjson").open("w") as file:
                file.writelines(json.dumps(each, separators=(",", ":")) + "\n" for each in resources)
    elif kind == "omop":
        for name, columns in _omop(stays, events).items():
            pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    elif kind == "database":
        source = {"omop": f"sqlite:///{folder.absolute()}/cdm.sqlite"}
        with closing(sqlite3.connect(folder / "cdm.sqlite")) as database:
            for name, columns in _omop(stays, events).items():
                pd.DataFrame(columns).to_sql(name, database, index=False, if_exists="replace")
    else:
        events.to_csv(folder / "events.csv", index=False)
        source = {"file": f"{kind}/events.csv", "patient_id": "stay", "code": "item"}
        source |= {name: name for name in ("time", "value", "unit")}
    if kind == "hourly":
        window, more = (
            ["-24h", "1s"],
            {"episodes": {"end": "left"}, "outcomes": {OUTCOME: {"onset": "onset"}}},
        )
    rule = {"from": "source", "take": "last", "window": window}
    columns = {name: rule | {"codes": [f"LOINC:{CODES[name]}"]} for name in DRAWN}
    cohort = {"file": "stays.csv", "patient_id": "stay", "date": "admitted", "time_zone": "UTC"}
    path.write_text(tomlkit.dumps(cohort | more | {"events": {"source": source}, "columns": columns}))


@makes("coded.model")
def _coded(path, _):
    coded = [each.model_copy(update={"codes": (f"LOINC:{CODES[each.name]}",)}) for each in FEATURES[:5]]
    site.develop(patients(SOME, 1), outcome=OUTCOME, features=coded, validate="none").model.save(path)


@makes("scores.toml")
def _scores(path, rows):
    """Twenty rows to a stay."""
    stays = stays_and_events(rows // 20)[0]
    frame = stays.loc[stays.index.repeat(20)].reset_index(drop=True)
    frame["time"] = pd.to_datetime(frame.admitted) + pd.to_timedelta(frame.index % 20 * 3, "h")
    frame.join(patients(rows)[DRAWN]).to_csv("scores.csv", index=False)
    episodes = {"episodes": {"id": "stay", "start": "admitted", "end": "left"}}
    dataset = {"file": "scores.csv", "patient_id": "stay", "date": "time"}
    path.write_text(tomlkit.dumps(dataset | episodes | {"outcomes": {OUTCOME: {"onset": "onset"}}}))


def cells(rows, seed=71):
    """Patients as a caller sends them."""
    frame = patients(rows, seed).astype({"date": str}).rename(columns={PATIENT: "patient_id"})
    return json.loads(frame[["patient_id", "date", *NAMES]].to_json(orient="records"))


@makes("log.home", "outcomes.csv")
def _log(_, rows):
    everyone = cells(rows)
    with Service(Path(made("saved.model", rows)), Path("log.home")) as service:
        for start in range(0, rows, MAX_PATIENTS):
            service.predict(everyone[start : start + MAX_PATIENTS])
    patients(rows).set_index(PATIENT)[OUTCOME].to_csv("outcomes.csv", index_label="patient_id")


@makes("agent.home")
def _agent_home(path, studies):
    """Real studies. Their entries recur in the log, as a monitoring study's do with each period."""
    make_private_folder((home := Home(path.absolute())).path)
    extract = scene.write_rows(Path("extract.csv").absolute(), scene.patients(1000))
    home.dataset_path().write_text(f"file = '{extract}'\npatient_id = 'id'\n")
    home.policy_path.write_text("standing_approval = true\n")
    with closing(AgentState(home.state_path)) as state:
        state.set(site="north", url=f"http://127.0.0.1:{free_port()}", token="t" * 32, secret="s" * 64)
        audit.record(state, "joined")
        for number in range(studies):
            task = scene.hand_over(Site(home, state), f"s{number}", methods=("as_is", "recalibrate"))
            scene.work(Site(home, state), task)
        real = audit.entries(state)[1:]
        with state.transaction():
            for like in islice(cycle(real), studies * ENTRIES_A_STUDY - len(real)):
                audit.record(state, like.event, study=like.study, **like.details)
