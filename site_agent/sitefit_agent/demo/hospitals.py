"""Four fictional hospitals with simulated emergency patients.

The features, sizes and prevalences follow Yang et al. (npj Digit Med 2022;5:69, Tables 1 to 3). Every value is
drawn here: nothing about real patients or real infections can be learnt from them.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sitefit.domain.feature import Feature

OUTCOME = "infected"
PATIENT = "patient"
SITE = "hospital"


class SimulatedMeasurement(NamedTuple):
    """A log-normal measurement. `infection` and `loadings` move it by so many of its own spreads."""

    unit: str
    median: float
    spread: float
    decimals: int
    panel: str
    infection: float
    loadings: dict[str, float]


# fmt: off
MEASUREMENTS = {
    "heart_rate":           SimulatedMeasurement("/min",          84,    0.20,  0, "vitals",  0.20, {"illness": 0.5}),
    "respiratory_rate":     SimulatedMeasurement("/min",          18,    0.17,  0, "vitals",  0.60, {"illness": 0.5}),
    "systolic_bp":          SimulatedMeasurement("mmHg",          134,   0.17,  0, "vitals", -0.10, {"pressure": 0.8, "age": 0.25}),
    "diastolic_bp":         SimulatedMeasurement("mmHg",          75,    0.18,  0, "vitals", -0.05, {"pressure": 0.8}),
    "temperature":          SimulatedMeasurement("°C",            36.6,  0.018, 1, "vitals",  0.65, {"illness": 0.4}),
    "haemoglobin":          SimulatedMeasurement("g/L",           128,   0.16,  0, "count",   0.10, {"red": 0.93, "age": -0.25}),
    "haematocrit":          SimulatedMeasurement("L/L",           0.39,  0.14,  3, "count",   0.08, {"red": 0.93, "age": -0.25}),
    "mean_cell_volume":     SimulatedMeasurement("fL",            90,    0.07,  1, "count",  -0.10, {"age": 0.2}),
    "white_cell_count":     SimulatedMeasurement("10^9/L",        9.2,   0.40,  2, "count",  -0.50, {"white": 0.85, "illness": 0.4}),
    "neutrophils":          SimulatedMeasurement("10^9/L",        6.3,   0.52,  2, "count",  -0.30, {"white": 0.82, "illness": 0.5}),
    "lymphocytes":          SimulatedMeasurement("10^9/L",        1.4,   0.55,  2, "count",  -0.55, {"illness": -0.3, "age": -0.3}),
    "monocytes":            SimulatedMeasurement("10^9/L",        0.66,  0.48,  2, "count",  -0.40, {"white": 0.5}),
    "eosinophils":          SimulatedMeasurement("10^9/L",        0.09,  0.95,  2, "count",  -0.85, {"illness": -0.3}),
    "basophils":            SimulatedMeasurement("10^9/L",        0.04,  0.55,  2, "count",  -0.70, {"white": 0.3}),
    "platelets":            SimulatedMeasurement("10^9/L",        250,   0.35,  0, "count",  -0.25, {"white": 0.3}),
    "sodium":               SimulatedMeasurement("mmol/L",        138,   0.028, 0, "kidney", -0.35, {"illness": -0.2}),
    "potassium":            SimulatedMeasurement("mmol/L",        4.1,   0.12,  1, "kidney", -0.05, {"kidney": 0.3}),
    "creatinine":           SimulatedMeasurement("µmol/L",        80,    0.40,  0, "kidney",  0.10, {"kidney": 0.9, "age": 0.3}),
    "urea":                 SimulatedMeasurement("mmol/L",        5.8,   0.52,  1, "kidney",  0.15, {"kidney": 0.7, "age": 0.45}),
    "egfr":                 SimulatedMeasurement("mL/min/1.73m²", 68,    0.36,  0, "kidney", -0.10, {"kidney": -0.8, "age": -0.5}),
    "albumin":              SimulatedMeasurement("g/L",           36,    0.14,  0, "liver",  -0.45, {"illness": -0.4, "age": -0.3}),
    "alkaline_phosphatase": SimulatedMeasurement("U/L",           84,    0.45,  0, "liver",  -0.10, {"liver": 0.5}),
    "alt":                  SimulatedMeasurement("U/L",           21,    0.70,  0, "liver",   0.30, {"liver": 0.7}),
    "bilirubin":            SimulatedMeasurement("µmol/L",        10,    0.58,  0, "liver",  -0.05, {"liver": 0.5}),
    "crp":                  SimulatedMeasurement("mg/L",          12,    1.15,  1, "crp",     0.80, {"illness": 0.6}),
}
# fmt: on

FEATURES = tuple(Feature(name=name, unit=measurement.unit) for name, measurement in MEASUREMENTS.items())

# The share of patients who lack each panel, at a hospital of ordinary thoroughness.
_UNTESTED = {"vitals": 0.01, "count": 0.02, "kidney": 0.03, "liver": 0.12, "crp": 0.10}
_ETHNICITIES = {"white": 0.75, "south asian": 0.07, "black": 0.03, "not stated": 0.15}


@dataclass(frozen=True)
class Hospital:
    """A simulated hospital.

    `illness` shifts the case mix, `analyser` multiplies readings, and `signs` scales infection's effects.
    """

    name: str
    patients: int
    prevalence: float
    age: float
    illness: float
    untested: float
    analyser: dict[str, float] = field(default_factory=dict)
    signs: dict[str, float] = field(default_factory=dict)


# fmt: off
HOSPITALS = (
    Hospital("simulated-north", 22_857, 0.088, 64,  0.0, 1.0),
    Hospital("simulated-south", 37_896, 0.053, 66,  0.1, 1.4, {"albumin": 0.93, "crp": 1.15}, {"temperature": 0.4, "crp": 1.3}),
    Hospital("simulated-east",  10_293, 0.043, 60, -0.2, 0.8, {"creatinine": 1.08, "basophils": 1.5}, {"basophils": 0.2}),
    Hospital("simulated-west",   1_177, 0.122, 65,  0.4, 1.2, {"alt": 1.2, "eosinophils": 0.8}, {"respiratory_rate": 1.5}),
)
# fmt: on


def simulate(hospital: Hospital, seed: int = 0, *, most_patients: int | None = None) -> pd.DataFrame:
    """One row for each simulated patient who came to `hospital` in a year."""
    rng = np.random.default_rng([seed, *hospital.name.encode()])
    size = min(hospital.patients, most_patients or hospital.patients)
    infected = rng.permutation(size) < round(size * hospital.prevalence)
    age = np.clip(rng.normal(hospital.age + 4 * infected, 18), 18, 100).round()
    traits = {trait: rng.normal(size=size) for trait in ("pressure", "red", "white", "kidney", "liver")}
    traits |= {"age": (age - 64) / 18, "illness": rng.normal(hospital.illness, 1, size)}
    # Some infected patients show few signs, which no model can overcome.
    severity = infected * rng.gamma(6, 1 / 6, size)
    tested = {panel: rng.random(size) > share * hospital.untested for panel, share in _UNTESTED.items()}
    readings = {
        name: np.where(tested[measurement.panel], _readings(name, hospital, traits, severity, rng), np.nan)
        for name, measurement in MEASUREMENTS.items()
    }
    return pd.DataFrame(
        {
            PATIENT: [f"{hospital.name}-{number:06d}" for number in range(size)],
            "date": np.datetime64("2024-01-01") + rng.integers(366, size=size).astype("timedelta64[D]"),
            "age": age.astype(int),
            "sex": rng.choice(["female", "male"], size),
            "ethnicity": rng.choice(list(_ETHNICITIES), size, p=list(_ETHNICITIES.values())),
            **readings,
            # Current care: like the lateral flow test in the paper, it finds 57% of infections.
            "rapid_test": (rng.random(size) < np.where(infected, 0.57, 0.002)).astype(int),
            OUTCOME: infected.astype(int),
        }
    )


def _readings(
    name: str,
    hospital: Hospital,
    traits: dict[str, NDArray[np.float64]],
    severity: NDArray[np.float64],
    rng: np.random.Generator,
) -> NDArray[np.float64]:
    measurement = MEASUREMENTS[name]
    unexplained = np.sqrt(1 - sum(loading**2 for loading in measurement.loadings.values()))
    deviation = (
        sum(loading * traits[trait] for trait, loading in measurement.loadings.items())
        + measurement.infection * hospital.signs.get(name, 1) * severity
        + unexplained * rng.normal(size=len(severity))
    )
    # Tails are drawn in, so that no one has a reading that life would not allow.
    level = measurement.median * np.exp(measurement.spread * 4 * np.tanh(deviation / 4))
    return (level * hospital.analyser.get(name, 1)).round(measurement.decimals)
