"""Ages from dates of birth. They are worked out at the site, so that no model ever meets a date of birth."""

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit_agent.data.arrays import Floats, emptied, to_arrow
from sitefit_agent.data.code.dates import read_dates
from sitefit_agent.data.code.plausibility import TOLERATED_PER_CENT
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.table import SourceTable


def completed_years(born: NDArray[np.datetime64], then: NDArray[np.datetime64]) -> Floats:
    """Between two days, or NaN without either. In other years, 29 February's birthday is 1 March."""
    birth_month, month = born.astype("datetime64[M]"), then.astype("datetime64[M]")
    months = (month - birth_month) / np.timedelta64(1, "M") - (then - month < born - birth_month)
    return np.floor(months / 12)


def ages(table: SourceTable, births: Column, moments: Column, dataset: Dataset) -> Column:
    """Completed years, under the heading of `births`."""
    years = completed_years(*(read_dates(table, each, dataset)[each.codes] for each in (births, moments)))
    unborn = years < 0
    if 100 * unborn.sum() > TOLERATED_PER_CENT * np.isfinite(years).sum():
        raise BadInput(
            f'{table.source}, column "{births.name}" (date of birth): in {unborn.sum():,} rows it is later '
            f'than "{moments.name}". Check column and age_at in the mapping, and write years with four '
            "figures, since 50 is read as 2050.",
            code=Code.UNCLEAR_VALUES,
        )
    return Column.encode(births.name, to_arrow(emptied(years, unborn)))
