"""What commands print: results on stdout, everything else on stderr."""

import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sitefit.cli.encoding import as_shown
from sitefit.progress import stage
from sitefit.wording import printable

if TYPE_CHECKING:
    from sitefit.reporting.document import Document
    from sitefit.results.schema import Results

# Prose is hard to read on longer lines. A pipe has this width too, unless COLUMNS says otherwise.
_WIDEST = 120

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
FullFlag = Annotated[bool, typer.Option("--full", help="Print every table, and not only the answer.")]


def print_json(document: Any) -> None:
    """Print pydantic models, dataclasses and plain values alike."""
    from pydantic_core import to_jsonable_python

    with stage("Writing JSON"):
        text = json.dumps(to_jsonable_python(document), indent=2, allow_nan=False)
    print(text)


def print_file(text: str) -> None:
    """Print a file's content. Unless a person is reading, it is UTF-8 in any locale, and so loses nothing."""
    sys.stdout.flush()
    if sys.stdout.isatty():
        sys.stdout.write(text)
    else:
        sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


def print_results(results: "Results", *, full: bool, as_json: bool, as_csv: bool = False) -> None:
    from sitefit.results.export import to_csv, to_plain

    if as_json:
        print_json(to_plain(results))
    elif as_csv:
        print_file(to_csv(results))
    elif full:
        from sitefit.reporting.chapters import in_tables

        print_document(in_tables(results))
    else:
        from sitefit.reporting.answer import in_brief

        print_document(in_brief(results))
    sys.stdout.flush()


def print_document(document: "Document") -> None:
    from sitefit.reporting.terminal import Terminal

    width = min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)
    print(Terminal(width, as_shown).text(document), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. No cell is cut short, wrapped or read as markup."""
    lines = [
        ["" if cell is None else as_shown(printable(str(cell))) for cell in row] for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_listing(
    answer: Any, header: Sequence[str], rows: Sequence[Sequence[object]], as_json: bool, if_none: str = ""
) -> None:
    """The `answer` for a program, or else a table for a person."""
    if as_json or (if_none and not rows):
        print_either(answer, if_none, as_json)
    else:
        print_table(header, rows)


def print_either(answer: Any, shown: "str | Document", as_json: bool) -> None:
    """The `answer` for a program, or else what is `shown` to a person."""
    if as_json:
        print_json(answer)
    elif isinstance(shown, str):
        print(shown)
    else:
        print_document(shown)


def presence(*, online: bool, by_file: bool) -> str:
    return "by file" if by_file else "online" if online else "offline"


def tell(*messages: str) -> None:
    """Say something to the person without disturbing stdout."""
    for message in messages:
        print(message, file=sys.stderr, flush=True)
