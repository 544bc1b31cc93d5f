"""What OMOP and FHIR say of each row's patient, and their admissions as the rows of a cohort."""

from dataclasses import replace

import numpy as np

from sitefit.domain.window import DAY
from sitefit_agent.data.arrays import Flags, emptied, strings
from sitefit_agent.data.code.ages import completed_years
from sitefit_agent.data.code.dates import read_dates
from sitefit_agent.data.dataset import AGE, SEX, Dataset
from sitefit_agent.data.events.files import patiently
from sitefit_agent.data.events.gather import Patients, no_one_matches
from sitefit_agent.data.events.moments import Clock, Moments
from sitefit_agent.data.events.source import Person, StandardSource, table_of
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.table import SourceTable, unreadable

OBSERVED_UNTIL = "observed_until"
_MIDDLE = {len("1950"): "-06-15", len("1950-04"): "-15"}


def admissions(source: StandardSource, patient_id: str, date: str) -> SourceTable:
    if not (stays := patiently(source.stays)):
        raise unreadable(
            f"{source.source} has no admission. To use other kinds of visit, list them in its section of "
            'events, as visits = [9203] for OMOP or visits = ["EMER"] for FHIR.'
        )
    names = (patient_id, "visit_id", date, "discharged")
    return table_of(f"The admissions in {source.source}", names, sorted(stays))


def describe(
    source: StandardSource, patients: Patients, moments: Moments, clock: Clock
) -> tuple[dict[str, Column], Flags]:
    """Columns of age, sex and the end of observation, and whether the source has each row's patient."""
    people = patiently(source.people)
    found = dict(zip(patients.find(strings(list(people))).tolist(), people.values(), strict=True))
    if found.keys() <= {-1}:
        raise no_one_matches(source, next(iter(people), ""), patients, clock)
    rows = [found.get(patient, Person("", "")) for patient in patients.row.tolist()]
    births = [each.born[:10] + _MIDDLE.get(len(each.born), "") for each in rows]
    try:
        born = np.array(births, "datetime64[D]")
    except ValueError:
        raise unreadable(f"{source.source} has a date of birth that is no date. Correct it.") from None
    day = (clock.local(moments.seconds) // DAY).astype("datetime64[D]")
    years = completed_years(born, day)
    age = Column.of_numbers(AGE, emptied(years, ~moments.known | (years < 0)))
    columns = {
        AGE: replace(age, aliases=("age (years)",)),
        SEX: Column.encode(SEX, strings([each.sex for each in rows])),
    }
    if any(ends := _last_ends(rows, source.source, clock.dataset)):
        columns[OBSERVED_UNTIL] = Column.encode(OBSERVED_UNTIL, strings(ends))
    return columns, np.isin(patients.row, list(found))


def _last_ends(people: list[Person], source: str, dataset: Dataset) -> list[str]:
    """Going by the dates, since 31/05/2021 is after 15/01/2022 as text. A placeholder comes after any."""
    ends = sorted({end for each in people for end in each.period_ends})
    if any(len(each.period_ends) > 1 for each in people):
        column = Column.encode("observation_period_end_date", strings(ends))
        days = read_dates(SourceTable(source, ()), column, dataset)[column.codes]
        ends = [ends[at] for at in np.argsort(days, kind="stable")]
    rank = {end: at for at, end in enumerate(ends)}
    return [max(each.period_ends, key=rank.__getitem__, default="") for each in people]
