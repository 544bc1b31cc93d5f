"""The kinds of file that a report can be."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from sitefit.errors import BadInput
from sitefit.files import write_atomically
from sitefit.progress import stage

if TYPE_CHECKING:
    from sitefit.reporting.document import Document

Format = Literal["html", "pdf", "docx", "csv", "json"]
Kind = TypeVar("Kind", bound=str)

MEDIA_TYPES: dict[Format, str] = {
    "html": "text/html",
    "pdf": "application/pdf",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "csv": "text/csv",
    "json": "application/json",
}
DOCUMENT_FORMATS: tuple[Format, ...] = ("html", "pdf", "docx")


def format_of(path: Path, allowed: Collection[Kind]) -> Kind:
    """Ask before the work, which may be long."""
    found = next((each for each in allowed if path.suffix.lower() == f".{each}"), None)
    if found is None:
        endings = ", ".join(f".{each}" for each in allowed)
        raise BadInput(f"{path}: the name's ending chooses the kind of file. End it with one of {endings}.")
    if path.is_dir() or not path.parent.is_dir():
        raise BadInput(f"Cannot write {path}. Name a file in a folder that exists.")
    return found


@stage("Writing the report")
def rendered(document: "Document", format: Format) -> bytes:
    from sitefit.reporting.pages import to_html
    from sitefit.reporting.pdf import to_pdf

    if format == "docx":
        from sitefit.reporting.word import to_docx

        return to_docx(document)
    return to_pdf(document) if format == "pdf" else to_html(document).encode()


def write_document(path: Path, document: "Document") -> None:
    write_atomically(path, rendered(document, format_of(path, DOCUMENT_FORMATS)))
