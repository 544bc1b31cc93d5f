"""SAS, SPSS and Stata files, with their labels and dates."""

import mmap
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from sitefit_agent.data.arrays import to_arrow
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.advice import Suggestions
from sitefit_agent.data.read.column import SPACES, Column
from sitefit_agent.data.read.isolation import ReaderRefused, ReaderStopped, isolated
from sitefit_agent.data.read.limits import check_shape, memory_for, too_large
from sitefit_agent.data.read.table import SourceTable, gather, unreadable
from sitefit_agent.data.read.typed import as_text, from_arrow, from_objects
from sitefit_agent.data.read.variables import StatisticalVariable, load_variables

PACKAGES = {"sas7bdat": "SAS", "xport": "SAS", "sav": "SPSS", "por": "SPSS", "dta": "Stata"}

# A date is a number with a display format: its pattern, the moment counted from, and NumPy's unit.
_DATE_FORMATS = {
    "SAS": (
        (r"datetime|dateampm|mdyampm|[ebi]s?8601(d[ntxz]|lx)|nldatm|dt[a-z]+|eurdfdt", "1960-01-01", "s"),
        (
            r"date|(ddmmyy|mmddyy|yymmdd|mmyy|yymm|yyq)[bcdnps]?|[ebi]s?8601da|(word|week)dat[ex]|monyy|yymon"
            r"|julian|nldate[a-z]*|eurdf(dd|de|my|wdx|wkx)",
            "1960-01-01",
            "D",
        ),
    ),
    "SPSS": ((r"[aejs]?date|datetime|ymdhms|qyr|moyr|wkyr", "1582-10-14", "s"),),
    "Stata": (
        (r"%-?t?d.*", "1960-01-01", "D"),
        (r"%-?tc.*", "1960-01-01", "ms"),
        (r"%-?tm.*", "1960-01", "M"),
        (r"%-?tq.*", "1960-01", "3M"),
    ),
}
_XPORT_RECORD_BYTES = 80


def read_statistical(path: Path, kind: str, dataset: Dataset) -> SourceTable:
    source, package = str(path), PACKAGES[kind]
    if kind == "xport":
        _check_transport(path)
    catalogue = _catalogue(path, dataset) if package == "SAS" else None
    memory = memory_for(path.stat().st_size)
    try:
        variables = isolated(load_variables, path, kind, dataset.encoding, catalogue, memory=memory)
    except ReaderRefused as error:
        files = f"{source}, with {catalogue}," if catalogue else source
        fault = f"{files} cannot be read as {package} data ({error})."
        if re.search("encod|codec|byte sequence|character set", str(error)) and kind != "por":
            fault += Suggestions(dataset).option(
                "If it was saved on Windows in Western Europe", encoding="cp1252"
            )
        else:
            fault += " It may be damaged or cut short. Export or copy it again."
        raise unreadable(fault) from None
    except ReaderStopped:
        raise too_large(
            source,
            "memory or time for a file of its size, or is damaged",
            "Save it again without compression, or as CSV.",
        ) from None
    check_shape(source, len(variables[0].cells) if variables else 0, len(variables))
    notes = (f"Read value labels from {catalogue}.",) if catalogue else ()
    return SourceTable(source, gather(source, [[_column(each, package) for each in variables]]), notes)


def _catalogue(path: Path, dataset: Dataset) -> Path | None:
    """SAS keeps value labels in a file of their own, and looks for formats.sas7bcat in the library."""
    if dataset.catalogue:
        return dataset.catalogue
    beside = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next((each for each in beside if each.is_file()), None)


def _check_transport(path: Path) -> None:
    """A transport file does not count its rows, so a second table's header would be read as more of them."""
    if path.stat().st_size % _XPORT_RECORD_BYTES:
        raise unreadable(f"{path} is a SAS transport file that is cut short. Export or copy it again.")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        member = b"HEADER RECORD*******MEMB"
        if content.find(member, content.find(member) + 1) > 0:
            raise unreadable(f"{path} is a SAS transport file with several tables. Export the one alone.")


def _column(variable: StatisticalVariable, package: str) -> Column:
    name, cells = variable.name, variable.cells
    if isinstance(cells, list):
        column = from_objects(name, cells)
    elif (moments := _moments(variable, package)) is not None:
        column = moments
    else:
        column = from_arrow(name, to_arrow(cells))
        if package == "SAS" and variable.width < 8:
            # A short number loses the last bytes of its 53 bits.
            column = replace(column, rounded=bool((np.abs(cells) > 2.0 ** (8 * variable.width - 11)).any()))
    labels = {
        as_text(code).strip(SPACES): label.strip(SPACES) for code, label in variable.value_labels.items()
    }
    return replace(
        column,
        labels={code: label for code, label in labels.items() if code and label},
        aliases=(variable.label,) if variable.label else (),
    )


def _moments(variable: StatisticalVariable, package: str) -> Column | None:
    """The variable as ISO dates or times, if its format says that it holds them."""
    for pattern, origin, unit in _DATE_FORMATS[package]:
        if re.fullmatch(rf"({pattern})[0-9.]*", variable.display, re.IGNORECASE):
            counts, codes = np.unique(np.floor(variable.cells.astype(np.float64)), return_inverse=True)
            known = np.abs(counts) < 2.0**53
            moments = np.datetime64(origin) + counts[known].astype(np.int64).astype(f"timedelta64[{unit}]")
            texts = np.full(len(counts), "", dtype=object)
            texts[known] = np.datetime_as_string(moments, "s" if unit.endswith("s") else "D")
            distinct = from_objects(variable.name, texts.tolist())
            return replace(distinct, codes=distinct.codes[codes])
    return None
