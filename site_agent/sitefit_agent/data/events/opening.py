"""Opens the source that a section of dataset.toml describes."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from sitefit.domain.grouping import grouped_by
from sitefit_agent.data.dataset import SOURCE_FIELDS, Dataset
from sitefit_agent.data.events.fhir import Fhir
from sitefit_agent.data.events.files import FileTable
from sitefit_agent.data.events.omop import Omop
from sitefit_agent.data.events.source import LongTable, OwnTable, Source
from sitefit_agent.data.read.advice import Suggestions
from sitefit_agent.data.read.table import unreadable

# These describe the cohort's own file, and no other.
_LAYOUT = ("sheet", "header_row", "row_names", "delimiter", "catalogue", "redcap_rows", "patient_id")

Tables = dict[str, Callable[[], LongTable]]


def open_source(dataset: Dataset, name: str) -> Source:
    settings = dataset.events[name]
    own = dict.fromkeys((*SOURCE_FIELDS, *_LAYOUT)) | settings.model_dump(include=SOURCE_FIELDS)
    if settings.file is None and not settings.names_database:
        own |= dataset.model_dump(include={"url", "url_variable"})
    # Every cell is kept as it is written, and not as a number.
    located = dataset.model_copy(update=own | {"patient_id": settings.patient_id, "columns": {}})
    if settings.fhir:
        return Fhir.of_files(settings.fhir, settings.visits)
    if settings.omop:
        folder = dataset.omop_folder(name)
        source, tables = _in_folder(folder, located) if folder else _in_database(settings.omop, located)
        return Omop(source, {table: cache(opener) for table, opener in tables.items()}, settings.visits)
    advice = Suggestions(dataset, "events", name)
    if settings.file:
        return OwnTable(FileTable(settings.file, located), settings, advice)
    from sitefit_agent.data.events.database import DatabaseTable

    return OwnTable(DatabaseTable(located), settings, advice)


def _in_folder(folder: Path, dataset: Dataset) -> tuple[str, Tables]:
    if not folder.is_dir():
        raise unreadable(f"There is no folder at {folder}. Correct omop in {dataset.origin}.")
    found = grouped_by(sorted(folder.iterdir()), lambda path: path.name.partition(".")[0].casefold())

    def table(paths: list[Path]) -> LongTable:
        if len(paths) > 1:
            raise unreadable(f"{folder} has both {paths[0].name} and {paths[1].name}. Keep one of them.")
        return FileTable(paths[0], dataset.model_copy(update={"patient_id": "person_id"}))

    return str(folder), {name: partial(table, paths) for name, paths in found.items()}


def _in_database(place: str, dataset: Dataset) -> tuple[str, Tables]:
    """`place` is the database's URL, or a schema in the dataset's."""
    from sitefit_agent.data.events.database import DatabaseTable, table_names
    from sitefit_agent.data.read.query import database_name

    schema = None if "://" in place else place
    dataset = dataset if schema else dataset.model_copy(update={"url": place})
    source = f"Schema {schema} on {database_name(dataset)}" if schema else database_name(dataset)
    names = table_names(dataset, schema)
    return source, {name.casefold(): partial(DatabaseTable, dataset, name, schema) for name in names}
