"""The rows of a site's own SQL query, streamed from a connection that cannot write."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sql

from sitefit.errors import BadInput
from sitefit.files import MAX_TOML_BYTES, read_text
from sitefit.installing import how_to_install
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.table import SourceTable, gather, unreadable
from sitefit_agent.data.read.typed import from_rows

_BATCH_ROWS = 20_000
_READ_ONLY = {"sqlite": "PRAGMA query_only = ON"} | dict.fromkeys(
    ("postgresql", "mysql", "mariadb", "oracle"), "SET TRANSACTION READ ONLY"
)
_TOKEN = re.compile(r"""(?P<idle>--[^\n]*|/\*.*?\*/|[\s;]+)|'[^']*'|"[^"]*"|.""", re.DOTALL)


def read_query(dataset: Dataset) -> SourceTable:
    source, query = f"The query on {database_name(dataset)}", query_text(dataset)
    with connected(dataset, source) as connection:
        return SourceTable(source, gather(source, _batches(connection, query)))


def database_name(dataset: Dataset) -> str:
    return _url(dataset).set(query={}).render_as_string(hide_password=True)


def query_text(dataset: Dataset) -> str:
    try:
        query = read_text(dataset.query_file, limit=MAX_TOML_BYTES) if dataset.query_file else dataset.query
    except BadInput as fault:
        raise unreadable(str(fault)) from None
    return _without_terminator(query or "")


@contextmanager
def connected(dataset: Dataset, source: str) -> Iterator[sql.Connection]:
    """The transaction is always rolled back, which covers databases that have no read-only mode."""
    try:
        engine = sql.create_engine(_url(dataset), poolclass=sql.NullPool)
    except (ImportError, sql.exc.ArgumentError) as error:
        is_ours = _url(dataset).drivername == "postgresql+psycopg"
        advice = how_to_install("postgres") if is_ours else "Install the driver that SQLAlchemy names."
        raise unreadable(f"{source} needs a driver that is not installed ({error}). {advice}") from None
    try:
        with engine.connect() as connection:
            if read_only := _READ_ONLY.get(connection.dialect.name):
                connection.exec_driver_sql(read_only)
            yield connection
    except sql.exc.SQLAlchemyError as error:
        reason = " ".join(str(getattr(error, "orig", error)).split())[:400]
        raise unreadable(
            f"{source} failed: {reason}\nCheck the address and the query in dataset.toml. The query must be "
            "one SELECT, as it runs read-only."
        ) from None


def _batches(connection: sql.Connection, query: str) -> Iterator[list[Column]]:
    # The query goes as written: neither :name nor % marks a parameter.
    streaming = connection.execution_options(stream_results=True, no_parameters=True)
    with streaming.exec_driver_sql(query) as result:
        for rows in result.partitions(_BATCH_ROWS):
            yield from_rows(result.keys(), rows)


def _url(dataset: Dataset) -> sql.URL:
    text = dataset.url or os.environ.get(dataset.url_variable or "")
    if not text:
        raise unreadable(f"The variable {dataset.url_variable} is not set. Set it to the database's URL.")
    try:
        url = sql.make_url(text)
    except (sql.exc.ArgumentError, ValueError):
        raise unreadable(
            "The database's URL is not valid. Write it as postgresql://user@host/database."
        ) from None
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        raise unreadable(
            f"There is no database at {url.database}. Write its full path: sqlite:////data/x.db."
        )
    return url


def _without_terminator(query: str) -> str:
    """Oracle rejects a closing semicolon, which may have comments after it."""
    return query[: max((token.end() for token in _TOKEN.finditer(query) if not token["idle"]), default=0)]
