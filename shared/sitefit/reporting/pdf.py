"""A document as a PDF. Typst sets it, from a fixed template that reads the document as data."""

import json
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sitefit.progress import counted, stage
from sitefit.reporting import drawing
from sitefit.reporting.document import (
    PRINTED_WIDTH,
    SUPPLEMENT,
    Document,
    Figure,
    Table,
    Withheld,
    figures_in,
)
from sitefit.reporting.simulated import simulated_label
from sitefit.reporting.svg import text_width

_SMALLEST_TYPE, _BOLD = 0.8, 1.15
# The report's type is not the one that `text_width` knows. Each letter or sign may be this much wider.
_LEEWAY = 1.7


def to_pdf(document: Document) -> bytes:
    import typst

    label = simulated_label(document.simulated)._asdict() if document.simulated else None
    content = vars(document) | {"simulated": label, "supplement_title": SUPPLEMENT}
    with TemporaryDirectory() as name:
        folder = Path(name)
        with stage("Drawing the report's charts"):
            for figure in counted(list(figures_in(document.blocks))):
                (folder / _file(figure)).write_bytes(drawing.pdf(figure.svg()))
        (folder / "document.json").write_text(json.dumps(content, default=_block), encoding="utf-8")
        template = folder / "document.typ"
        template.write_bytes((files("sitefit.reporting") / "templates" / template.name).read_bytes())
        with stage("Setting the report's pages"):
            pdf = typst.compile(template, root=folder, format="pdf")
    assert isinstance(pdf, bytes), "only images come back as a list of pages"
    return pdf


def _block(block: Any) -> dict[str, Any]:
    """Any block but a paragraph, which is a string. Only figures and tables need more than their fields."""
    if isinstance(block, Figure):
        return {"kind": block.kind, **_figure(block)}
    return {"kind": block.kind, **(_table(block) if isinstance(block, Table) else vars(block))}


def _figure(figure: Figure) -> dict[str, Any]:
    width, height = figure.size()
    return {
        "title": figure.title,
        "reading": figure.reading,
        "alternative": figure.alternative,
        "file": _file(figure),
        "width": width,
        "height": height,
        "table": figure.table if figure.printed_with_table else None,
    }


def _file(figure: Figure) -> str:
    return f"{figure.digest}.pdf"


def _table(table: Table) -> dict[str, Any]:
    widths = table.widths()
    stretch = PRINTED_WIDTH / sum(widths)
    scale = min(max(stretch, _SMALLEST_TYPE), 1)
    rooms = [width * stretch / scale for width in widths]
    return {
        "title": table.title,
        "header": table.header,
        "rows": [
            [{"withheld": cell} if isinstance(cell, Withheld) else cell for cell in row] for row in table.rows
        ],
        "one_line": [
            all(map(_fits, table.header, (room / _BOLD for room in rooms))),
            *(all(map(_fits, row, rooms)) for row in table.rows),
        ],
        "widths": widths,
        "scale": scale,
        "note": table.note,
    }


def _fits(cell: str, room: float) -> bool:
    signs = len(cell) - sum(map(cell.count, "0123456789 "))
    return cell.isprintable() and text_width(cell) + _LEEWAY * signs < room
