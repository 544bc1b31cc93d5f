"""Reads any supported source into a table."""

from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from sitefit.files import FileFingerprint
from sitefit.progress import stage
from sitefit_agent.data.arrays import release_memory
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.delimited import read_delimited
from sitefit_agent.data.read.redcap import arrange_records
from sitefit_agent.data.read.signatures import identify
from sitefit_agent.data.read.table import SourceTable, tidy, unreadable
from sitefit_agent.data.read.typed import read_frame

if TYPE_CHECKING:
    import pandas as pd

_READ_ATTEMPTS = 3


def read_table(dataset: Dataset, frame: "pd.DataFrame | None" = None) -> SourceTable:
    table = _read_source(dataset) if frame is None else read_frame(frame)
    release_memory()
    if not len(table):
        raise unreadable(f"{table.source} has no rows of data. Check the export or the query.")
    return arrange_records(table, dataset)


def _read_source(dataset: Dataset) -> SourceTable:
    if dataset.file:
        with stage(f"Reading {dataset.file.name}"):
            return _read_settled(dataset.file, dataset)
    if dataset.url or dataset.url_variable:
        from sitefit_agent.data.read.query import read_query

        with stage("Reading from the database"):
            return read_query(dataset)
    raise unreadable('dataset.toml names no source. Add file = "extract.csv", or a url and a query.')


def _read_settled(path: Path, dataset: Dataset) -> SourceTable:
    """Read one version of a file, even if an export replaces it meanwhile."""
    try:
        for _ in range(_READ_ATTEMPTS):
            before = FileFingerprint.of(path)
            table = _read_file(path, dataset)
            if FileFingerprint.of(path) == before:
                return table
    except MemoryError:
        raise  # Arrow's is also an ArrowException, and says nothing about the file
    except (OSError, pa.ArrowException) as error:
        if reason := getattr(error, "strerror", None):
            raise unreadable(f"{path}: {reason}. Check the path and who may read it.") from None
        raise unreadable(f"{path} is damaged or cut short ({error}). Export or copy it again.") from None
    raise unreadable(f"{path} keeps changing while it is read. Wait until its export has finished.")


def _read_file(path: Path, dataset: Dataset) -> SourceTable:
    if not (path.is_file() or path.is_dir()):
        raise unreadable(f"{path} is a pipe or a device. Save the data as a file, and give that.")
    kind, compression = ("parquet", None) if path.is_dir() else identify(path)
    if kind == "text":
        return tidy(read_delimited(path, dataset, compression))
    if kind == "workbook":
        from sitefit_agent.data.read.workbook import read_workbook

        return tidy(read_workbook(path, dataset))
    if kind == "parquet":
        from sitefit_agent.data.read.parquet import read_parquet

        return read_parquet(path)
    from sitefit_agent.data.read.statistical import read_statistical

    return read_statistical(path, kind, dataset)
