"""Checks that need the whole column: stand-ins for missing, and the unit."""

from dataclasses import dataclass

import numpy as np

from sitefit.protocol.feature import Feature
from sitefit_agent.data.arrays import Flags, Floats, Indices
from sitefit_agent.data.dataset import ColumnMapping


@dataclass(frozen=True)
class Sample:
    values: Floats
    counts: Indices


def stand_ins(sample: Sample, feature: Feature, mapping: ColumnMapping) -> tuple[Flags, Flags]:
    none = np.zeros(len(sample.values), bool)
    return none, none


def in_model_unit(sample: Sample, feature: Feature, mapping: ColumnMapping, where: str) -> Floats:
    return sample.values * (mapping.scale or 1)
