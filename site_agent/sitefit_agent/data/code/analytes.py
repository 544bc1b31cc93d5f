"""Common measurements: their names, units and believable values. docs/data.md gives the sources."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

from sitefit_agent.data.read.headings import name_key, split_heading
from sitefit_agent.data.read.units import (
    FAHRENHEIT,
    UREA_GRAMS_PER_MOLE,
    UREA_NITROGEN_GRAMS_PER_MOLE,
    Conversion,
    between,
    unit_key,
)


@dataclass(frozen=True, eq=False)
class Analyte:
    """`units` converts each unit to the first, in which the two bands are given.

    A cohort's median lies within `typical`; no living patient lies beyond `limits`, so a lower limit above
    zero makes 0 a stand-in. `names` can mean nothing else. `short` names can (ca, k), so they count only
    beside a unit of this analyte, or in a proposal that a person confirms. A `rare` unit is seldom used
    where its values could pass for another's, so a column need not rule it out.
    """

    name: str
    units: Mapping[str, float | Conversion]
    typical: tuple[float, float]
    limits: tuple[float, float]
    names: str = ""
    short: str = ""
    substance: str | None = None
    rare: tuple[str, ...] = ()

    @lru_cache(maxsize=4096)  # noqa: B019 (every analyte lasts as long as the program)
    def to_base(self, unit: str) -> Conversion | None:
        for listed in sorted(self.units, key=lambda name: unit_key(name) != unit_key(unit)):
            if step := between(unit, listed):
                way = self.units[listed]
                return step.then(way if isinstance(way, Conversion) else Conversion(way))
        return None

    def answers_to(self, key: str, *, loosely: bool = False) -> bool:
        return key in self._keys or (loosely and key in self.short.split())

    @cached_property
    def _keys(self) -> set[str]:
        return {name_key(self.name), *self.names.split()}


def _molar(grams_per_mole: float, *, micro: bool = False, valence: int | None = None) -> dict[str, float]:
    base = (
        {"µmol/L": 1, "mg/dL": 1e4 / grams_per_mole} if micro else {"mmol/L": 1, "mg/dL": 10 / grams_per_mole}
    )
    return base | ({"mEq/L": 1 / valence} if valence else {})


_RATE = {"/min": 1}
_PRESSURE = {"mmHg": 1, "kPa": 7.50062}
_CELLS = {"10^9/L": 1, "cells/mm³": 1e-3}
_ION = {"mmol/L": 1, "mEq/L": 1}
_ENZYME = {"U/L": 1, "µkat/L": 60}
_PROTEIN = {"g/L": 1, "g/dL": 10}
_TROPONIN = {"ng/L": 1, "ng/mL": 1000}
_NGSP = Conversion(0.09148, 2.152).inverse()

# ruff: noqa: E501 (one line for each analyte)
# fmt: off
ANALYTES = (
    Analyte("age", {"years": 1, "months": 1 / 12, "days": 1 / 365.25}, (0, 110), (0, 125), "ageyears ageyrs", rare=("months", "days")),
    Analyte("heart rate", _RATE, (45, 180), (0, 350), "pulse pulserate", "hr"),
    Analyte("respiratory rate", _RATE, (8, 70), (0, 150), "resprate respirationrate", "rr resp resps"),
    Analyte("systolic blood pressure", _PRESSURE, (50, 200), (0, 350), "sbp systolic systolicbp bpsystolic sysbp", rare=("kPa",)),
    Analyte("diastolic blood pressure", _PRESSURE, (30, 120), (0, 250), "dbp diastolic diastolicbp bpdiastolic diabp", rare=("kPa",)),
    Analyte("mean arterial pressure", _PRESSURE, (35, 150), (0, 300), "meanbp", "map mbp", rare=("kPa",)),
    Analyte("resting blood pressure", _PRESSURE, (60, 200), (30, 350), "trestbps restingbp", rare=("kPa",)),
    Analyte("temperature", {"°C": 1, "°F": FAHRENHEIT, "K": Conversion(1, -273.15)}, (32, 41), (12, 47), "bodytemperature", "temp"),
    Analyte("oxygen saturation", {"%": 1, "fraction": 100}, (70, 100), (5, 100), "spo2 sao2 o2sat", "sats"),
    Analyte("Glasgow coma scale", {}, (3, 15), (3, 15), "gcs glasgowcomascore"),
    Analyte("weight", {"kg": 1, "lb": 0.45359237, "g": 1e-3}, (0.5, 130), (0.2, 650), "bodyweight", "wt", rare=("lb", "g")),
    Analyte("height", {"cm": 1, "m": 100, "in": 2.54}, (90, 195), (20, 275), "bodyheight", "ht"),
    Analyte("body mass index", {"kg/m²": 1}, (13, 55), (6, 200), "bmi"),
    Analyte("haemoglobin", _PROTEIN | {"mmol/L": 16.114}, (60, 190), (15, 270), "hemoglobin hb hgb"),
    Analyte("haematocrit", {"L/L": 1, "%": 0.01}, (0.18, 0.62), (0.04, 0.85), "hematocrit hct", "pcv"),
    Analyte("mean cell volume", {"fL": 1}, (65, 115), (35, 170), "mcv meancorpuscularvolume"),
    Analyte("white cell count", _CELLS, (1, 40), (0, 900), "wcc wbc whitecells leukocytes leucocytes"),
    Analyte("neutrophil count", _CELLS, (0.3, 20), (0, 300), "neutrophils", "neut neuts anc"),
    Analyte("lymphocyte count", _CELLS, (0.2, 7), (0, 800), "lymphocytes", "lymph lymphs alc"),
    Analyte("monocyte count", _CELLS, (0.05, 2), (0, 100), "monocytes", "mono monos"),
    Analyte("eosinophil count", _CELLS, (0, 1), (0, 100), "eosinophils", "eos eosin", rare=("cells/mm³",)),
    Analyte("basophil count", _CELLS, (0, 0.3), (0, 20), "basophils", "baso basos", rare=("cells/mm³",)),
    Analyte("platelets", _CELLS, (20, 700), (0, 4000), "platelet plt plts thrombocytes"),
    Analyte("sodium", _ION, (120, 160), (85, 210), "", "na"),
    Analyte("potassium", _ION, (2.8, 6.5), (0.8, 14), "", "k"),
    Analyte("chloride", _ION, (85, 120), (50, 170), "", "cl"),
    Analyte("bicarbonate", _ION, (8, 40), (1, 70), "hco3 bicarb"),
    Analyte("calcium", _molar(40.078, valence=2), (1, 3.2), (0.3, 7), "", "ca", rare=("mEq/L",)),
    Analyte("magnesium", _molar(24.305, valence=2), (0.55, 1.25), (0.05, 10), "", "mg"),
    Analyte("phosphate", _molar(30.974), (0.6, 2.2), (0.03, 12), "phosphorus", "phos po4"),
    Analyte("creatinine", _molar(113.12, micro=True), (20, 900), (5, 4000), "creat", "cr scr crea"),
    Analyte("urea", {"mmol/L": 1, "mg/dL urea": 10 / UREA_GRAMS_PER_MOLE}, (2, 12), (0.1, 200), substance="urea"),
    Analyte("urea nitrogen", {"mmol/L": 1, "mg/dL BUN": 10 / UREA_NITROGEN_GRAMS_PER_MOLE}, (2.5, 12), (0.1, 200), "bun", substance="urea"),
    Analyte("eGFR", {"mL/min/1.73m²": 1, "mL/min": 1, "mL/s/1.73m²": 60}, (5, 140), (0, 400), "gfr"),
    Analyte("albumin to creatinine ratio", {"mg/g": 1, "mg/mmol": 8.84}, (2, 3000), (0, 100_000), "uacr albumincreatinineratio", "acr"),
    Analyte("albumin", _PROTEIN, (15, 55), (6, 80), "alb"),
    Analyte("alkaline phosphatase", _ENZYME, (30, 500), (3, 20_000), "alp alkphos", rare=("µkat/L",)),
    Analyte("alanine aminotransferase", _ENZYME, (8, 500), (0, 50_000), "sgpt alat alaninetransaminase", "alt", rare=("µkat/L",)),
    Analyte("aspartate aminotransferase", _ENZYME, (8, 500), (0, 50_000), "sgot asat", "ast", rare=("µkat/L",)),
    Analyte("bilirubin", _molar(584.66, micro=True), (3, 70), (0, 1700), "bili tbil tbili"),
    Analyte("C-reactive protein", {"mg/L": 1, "mg/dL": 10}, (0.5, 300), (0, 900), "crp"),
    Analyte("glucose", _molar(180.16), (3, 30), (0.2, 150), "", "glu gluc"),
    Analyte("lactate", _molar(90.08), (0.5, 7), (0.05, 45), "lacticacid", "lac"),
    Analyte("cholesterol", _molar(386.65), (2.5, 10), (0.3, 50), "chol totchol", "tc"),
    Analyte("HDL cholesterol", _molar(386.65), (0.5, 2.5), (0.02, 8), "hdl hdlc"),
    Analyte("LDL cholesterol", _molar(386.65), (1, 8), (0, 40), "ldl ldlc"),
    Analyte("triglycerides", _molar(885.4), (0.5, 8), (0.05, 250), "triglyceride", "tg trig"),
    Analyte("HbA1c", {"mmol/mol": 1, "%": _NGSP}, (25, 120), (10, 240), "a1c glycatedhaemoglobin glycatedhemoglobin"),
    Analyte("PaO2", _PRESSURE, (40, 350), (15, 760), "po2"),
    Analyte("PaCO2", _PRESSURE, (22, 80), (8, 260), "pco2"),
    Analyte("FiO2", {"fraction": 1, "%": 0.01}, (0.2, 1), (0.15, 1), "inspiredoxygen inspiredoxygenfraction fractionofinspiredoxygen"),
    Analyte("troponin", _TROPONIN, (1, 3000), (0, 2_000_000), "hstroponin", "trop ctn"),
    Analyte("troponin I", _TROPONIN, (1, 3000), (0, 2_000_000), "hstroponini ctni hstni hsctni", "tni"),
    Analyte("troponin T", _TROPONIN, (1, 3000), (0, 2_000_000), "hstroponint ctnt hstnt hsctnt", "tnt"),
    Analyte("D-dimer", {"µg/L FEU": 1, "mg/L FEU": 1000}, (100, 15_000), (0, 500_000), "ddimers", "dd dimer"),
    Analyte("BNP", {"ng/L": 1, "pmol/L": 3.464}, (5, 3000), (0, 100_000), "btypenatriureticpeptide brainnatriureticpeptide", rare=("pmol/L",)),
    Analyte("NT-proBNP", {"ng/L": 1, "pmol/L": 8.457}, (20, 20_000), (0, 500_000), "probnp", rare=("pmol/L",)),
    Analyte("ferritin", {"µg/L": 1, "pmol/L": 1 / 2.247}, (5, 5000), (0, 1_000_000), "", "ferr", rare=("pmol/L",)),
)
# fmt: on


def same_substance(one: Analyte | None, other: Analyte | None) -> bool:
    return bool(one and other and one.substance and one.substance == other.substance)


@cache
def find_analyte(
    name: str, unit: str | None = None, *, loosely: bool = False, summaries: bool = True
) -> Analyte | None:
    """The analyte that a name means. A unit that it cannot have, given or in the name, rules it out."""
    key = name_key(name, summaries=summaries)
    units = [each for each in (unit, split_heading(name)[1]) if each]
    for analyte in ANALYTES:
        if analyte.answers_to(key, loosely=loosely or bool(units)):
            return analyte if not analyte.units or all(map(analyte.to_base, units)) else None
    return None


def measured_analyte(name: str, unit: str | None = None) -> Analyte | None:
    """The analyte whose units a name has: bun_max is no synonym of BUN, but converts as it does."""
    return find_analyte(name, unit) or find_analyte(name, unit, summaries=False)
