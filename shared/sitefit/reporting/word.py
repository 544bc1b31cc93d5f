"""A document as a Word file, for authors to finish. Its headings, captions and tables are Word's own."""

import io
from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import count

import docx
from docx.document import Document as WordFile
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_COLOR_INDEX
from docx.image.image import Image
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.oxml.shape import CT_Inline
from docx.oxml.table import CT_Row
from docx.parts.image import ImagePart
from docx.shared import Length, Mm, Pt, RGBColor
from docx.table import Table as Grid
from docx.table import _Cell, _Row
from docx.text.paragraph import Paragraph

from sitefit.reporting.document import (
    PRINTED_WIDTH,
    SUPPLEMENT,
    Block,
    Bullets,
    Callout,
    Document,
    Facts,
    Figure,
    Gallery,
    Listing,
    Placeholder,
    Section,
    Table,
    Withheld,
)
from sitefit.reporting.simulated import simulated_label
from sitefit.wording import printable

_PAGE, _MARGIN = (Mm(210), Mm(297)), Mm(19)
_WIDTH, _TALLEST = _PAGE[0] - 2 * _MARGIN, Mm(200)
_PIXEL = Pt(0.6)
_PADDING = 20  # pixels, since Word's cells have wider margins than a PDF's
_WIDEST_WRAPPED = 110
_LONGEST_UNBROKEN_TABLE = 16
_TEXT, _KEEPS_SPACES = qn("w:t"), {qn("xml:space"): "preserve"}


def to_docx(document: Document) -> bytes:
    writer = _Writer(document)
    writer.paragraph(document.title, "Title")
    writer.paragraph(document.subtitle, "Subtitle")
    if document.simulated:
        label = simulated_label(document.simulated)
        writer.file.sections[0].header.paragraphs[0].text = _text(label.stamp)
        writer.blocks([Callout(label.title, label.words)])
    writer.blocks((*document.opening, *document.sections))
    if document.supplement:
        writer.paragraph(SUPPLEMENT, "Title").paragraph_format.page_break_before = True
        writer.blocks(document.supplement)
    writer.file.save(content := io.BytesIO())
    return content.getvalue()


class _Writer:
    def __init__(self, document: Document) -> None:
        self.file = docx.Document()
        properties, page, styles = self.file.core_properties, self.file.sections[0], self.file.styles
        properties.title, properties.author, properties.comments = _text(document.title)[:255], "", ""
        page.page_width, page.page_height = _PAGE
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = _MARGIN
        page.header_distance = page.footer_distance = Mm(9)
        page.footer.paragraphs[0]._p.append(OxmlElement("w:fldSimple", {qn("w:instr"): "PAGE"}))
        styles["Normal"].font.name, styles["Normal"].font.size = "Times New Roman", Pt(10)
        styles["Normal"].paragraph_format.space_after = Pt(5)
        styles["Normal"].paragraph_format.line_spacing = 1
        styles["Heading 1"].paragraph_format.space_before = Pt(14)
        styles["Caption"].font.color.rgb = RGBColor(0, 0, 0)
        styles["Caption"].paragraph_format.space_before = Pt(8)
        styles["Caption"].paragraph_format.keep_with_next = True
        for name, after in (("Table Text", 1), ("Note", 5)):
            style = styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
            style.base_style, style.font.size = styles["Normal"], Pt(8)
            style.paragraph_format.space_before, style.paragraph_format.space_after = Pt(1), Pt(after)
        # python-docx would search the styles for each paragraph.
        self._style_ids = {style.name: style.style_id for style in styles}
        self._pictures = count(1)

    def paragraph(
        self, text: str, style: str = "", *, lead: str = "", place: WordFile | _Cell | None = None
    ) -> Paragraph:
        paragraph = (place or self.file).add_paragraph()
        if style:
            paragraph._p.style = self._style_ids[style]
        if lead:
            paragraph.add_run(f"{_text(lead)} ").bold = True
        paragraph.add_run(_text(text))
        return paragraph

    def blocks(self, blocks: Iterable[Block], level: int = 1) -> None:
        for block in blocks:
            match block:
                case Section():
                    self.paragraph(block.title, f"Heading {level}")
                    self.blocks(block.blocks, level + 1)
                case Table():
                    self.paragraph(block.title, "Caption")
                    self._table(block)
                case Figure():
                    self._figure(block, self.file, _WIDTH)
                case Gallery():
                    self._gallery(block)
                case Facts():
                    self._grid(block.pairs, (1, 3), has_header=False)
                    self.paragraph("", "Note")
                case Bullets():
                    for point in block.points:
                        self.paragraph(point, "List Bullet")
                case Callout():
                    self.paragraph(block.text, lead=f"{block.title}.")
                case Listing():
                    self.paragraph(block.text, "macro")
                case Placeholder():
                    item = f" (TRIPOD+AI {block.item})" * bool(block.item)
                    for run in self.paragraph(block.text, lead=f"For the authors to write{item}:").runs:
                        run.font.highlight_color = WD_COLOR_INDEX.YELLOW
                case str():
                    self.paragraph(block)

    def _gallery(self, gallery: Gallery) -> None:
        grid = self.file.add_table(0, 2)
        for at in range(0, len(gallery.figures), 2):
            for cell, figure in zip(_unbroken_row(grid).cells, gallery.figures[at : at + 2], strict=False):
                cell._tc.clear_content()  # type: ignore[no-untyped-call]
                self._figure(figure, cell, _WIDTH * 0.47)

    def _figure(self, figure: Figure, place: WordFile | _Cell, room: float) -> None:
        self.paragraph(figure.title, "Caption", place=place)
        self.paragraph(figure.reading, "Note", place=place).paragraph_format.keep_with_next = True
        width, height = figure.size()
        drawn = Length(round(width * min(_PIXEL, room / width, _TALLEST / height)))
        picture = self._picture(Image.from_blob(figure.png()), drawn)
        picture.docPr.set("descr", _text(figure.alternative))
        (holder := place.add_paragraph()).add_run()._r.add_drawing(picture)
        if figure.printed_with_table:
            holder.paragraph_format.keep_with_next = True
            self._table(figure.table)

    def _picture(self, image: Image, width: Length) -> CT_Inline:
        """As `add_picture` makes it, without hashing every earlier image and searching the whole text."""
        number = next(self._pictures)
        part = ImagePart.from_image(image, PackURI(f"/word/media/image{number}.png"))
        link = self.file.part.relate_to(part, RELATIONSHIP_TYPE.IMAGE)
        return CT_Inline.new_pic_inline(number, link, image.filename, *image.scaled_dimensions(width))

    def _table(self, table: Table) -> None:
        self._grid((table.header, *table.rows), _widths(table), has_header=True)
        self.paragraph(table.note, "Note")

    def _grid(self, rows: Sequence[Sequence[str]], widths: Sequence[float], *, has_header: bool) -> None:
        grid = self.file.add_table(0, len(widths), "Table Grid")
        grid.autofit = False
        for column, width in zip(grid.columns, widths, strict=True):
            column.width = Length(round(_WIDTH * width / sum(widths)))
        # python-docx takes long over a cell, so it formats one row of each kind, and the rest are copies.
        blanks: dict[tuple[bool, ...], CT_Row] = {}
        for number, texts in enumerate(rows):
            is_header, withheld = has_header and not number, [isinstance(each, Withheld) for each in texts]
            if (kind := (is_header, *withheld)) not in blanks:
                bold = [is_header or not (has_header or at) for at in range(len(texts))]
                keep = is_header or len(rows) <= _LONGEST_UNBROKEN_TABLE
                blanks[kind] = self._blank_row(grid, bold, withheld, repeats=is_header, keep_with_next=keep)
            grid._tbl.append(row := deepcopy(blanks[kind]))
            for run, text in zip(list(row.iter(qn("w:r"))), map(_text, texts), strict=True):
                if "\n" in text:
                    run.text = text
                elif text:
                    run.append(words := run.makeelement(_TEXT, _KEEPS_SPACES if text != text.strip() else {}))
                    words.text = text

    def _blank_row(
        self, grid: Grid, bold: list[bool], italic: list[bool], *, repeats: bool, keep_with_next: bool
    ) -> CT_Row:
        """A row for the `grid`, not yet in it, with an empty run in each cell."""
        row = _unbroken_row(grid)
        if repeats:
            row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
        for cell, is_bold, is_italic in zip(row.cells, bold, italic, strict=True):
            paragraph = cell.paragraphs[0]
            paragraph._p.style = self._style_ids["Table Text"]
            if keep_with_next:
                paragraph.paragraph_format.keep_with_next = True
            run = paragraph.add_run()
            if is_bold:
                run.bold = True
            if is_italic:
                run.italic = True
        grid._tbl.remove(row._tr)
        return row._tr


def _unbroken_row(grid: Grid) -> _Row:
    row = grid.add_row()  # type: ignore[no-untyped-call]
    row._tr.get_or_add_trPr().append(OxmlElement("w:cantSplit"))
    return row


def _widths(table: Table) -> list[float]:
    """Where figures must wrap, the longest give way, so that no short column breaks its words."""
    widths = table.widths()
    widest = _WIDEST_WRAPPED if round(sum(widths)) > PRINTED_WIDTH else PRINTED_WIDTH
    return [min(each, widest) + _PADDING for each in widths]


def _text(words: str) -> str:
    """XML has no place for control characters."""
    return "\n".join(map(printable, words.splitlines()))
