"""The columns that an export reads: the site's own if the model saved its coding, and else the features."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from sitefit.domain.feature import Feature
from sitefit.domain.words import MISSING, NO_VALUE, bare_label, level_words, stands_in
from sitefit.models.coding import Cell, Coding
from sitefit.models.model import Model
from sitefit.wording import printable


@dataclass(frozen=True)
class Column:
    """How one feature is read. With no `heading`, it has the `constant` for everyone, which may be NaN."""

    feature: Feature
    coding: Coding

    @property
    def heading(self) -> str:
        if self.coding.constant is not None:
            return ""
        # Dates are written differently in every database, so an age is asked for as such.
        return self.feature.name if self.coding.age_at else self.coding.column

    @property
    def constant(self) -> float:
        if (cell := self.coding.constant) is None:
            return math.nan
        return self.words[word(cell)] if self.feature.kind != "numeric" else self.converted(float(cell))

    @property
    def is_text(self) -> bool:
        """Whether its cells are codes, and not numbers that stand for themselves."""
        return self.feature.kind == "categorical" or (
            self.feature.kind == "binary" and (bool(self.coding.values) or self._is_relabelled)
        )

    @cached_property
    def words(self) -> dict[str, float]:
        """The level of each cell that a yes/no or a category may hold, and NaN for those that mean none."""
        coding, known = self.coding, self._known
        # Beside 1 for "No" and 2 for "Yes", a 0 does not have its usual meaning.
        doubted = {*map(word, coding.labels), *(filter(str.isdigit, known) if self._is_relabelled else ())}
        found = {cell: level for cell, level in known.items() if cell not in doubted} | self._by_label
        stated = {
            cell: math.nan if meaning is None else known[word(meaning)]
            for cell, meaning in self._stated.items()
        }
        return dict.fromkeys(sorted(MISSING), math.nan) | ({} if coding.values else found) | stated

    @cached_property
    def stand_ins(self) -> dict[float, float]:
        """The numbers that stand for another, or for none."""
        found = dict.fromkeys(self.coding.stand_ins, math.nan)
        is_pair = self.feature.kind == "numeric" and self._is_pair
        for cell, meaning in {**(self._by_label if is_pair else {}), **self._stated}.items():
            with suppress(ValueError):
                found[float(cell)] = math.nan if meaning is None else float(meaning)
        return {cell: meaning for cell, meaning in found.items() if math.isfinite(cell)}

    @property
    def unreadable(self) -> list[float]:
        """The numbers that a label shows to be no measurement, and that the mapping does not settle."""
        codes = (float(code) for code in self._labels if stands_in(code, self._labels))
        return [code for code in codes if code not in self.stand_ins]

    @property
    def blanks(self) -> list[str]:
        """The cells of a number that are read as an empty one is."""
        if self._stated.get("") is not None:
            return [""]
        meanings = dict.fromkeys(MISSING) | self._stated
        return sorted(cell for cell, meaning in meanings.items() if meaning is None)

    @property
    def if_blank(self) -> float:
        """The coded value of an empty cell: NaN, unless the site leaves a blank for no or for none."""
        if self.feature.kind != "numeric":
            return self.words[""]
        return math.nan if (meaning := self._stated.get("")) is None else self.converted(float(meaning))

    @cached_property
    def _stated(self) -> dict[str, Cell | None]:
        """What the mapping says that each cell means, or None. Its `values` outrank its `missing`.

        It may name a code by its label. A code whose label is "Unknown" or the like needs no naming.
        """
        values = {word(cell): meaning for cell, meaning in self.coding.values.items()}
        stated = dict.fromkeys(map(word, self.coding.missing)) | values
        for code, label in self.coding.labels.items():
            names = (each for each in map(word, (code, label, bare_label(code, label))) if each in stated)
            if (name := next(names, None)) is not None:
                stated[word(code)] = stated[name]
            elif word(code) not in self._labels:
                stated[word(code)] = None
        return stated

    @cached_property
    def _known(self) -> dict[str, float]:
        return level_words(self.feature, word)

    @cached_property
    def _labels(self) -> dict[str, str]:
        """The value labels that stand for a value, and not for the lack of one."""
        labels = {word(code): word(bare_label(code, label)) for code, label in self.coding.labels.items()}
        return {
            code: label
            for code, label in labels.items()
            if label in self._known or not (label in MISSING or NO_VALUE.fullmatch(label))
        }

    @cached_property
    def _by_label(self) -> dict[str, float]:
        """The level of each code whose label names one."""
        return {code: self._known[label] for code, label in self._labels.items() if label in self._known}

    @property
    def spelt_out(self) -> Coding:
        """The coding, with what its labels change as `values`, for whoever writes cells or is told how."""
        is_measurement = self.feature.kind == "numeric" and not self._is_pair
        if self.coding.values or is_measurement or not self._is_relabelled:
            return self.coding
        levels = self.feature.levels or (0, 1)
        values = {code: levels[int(level)] for code, level in self._by_label.items()}
        return self.coding.model_copy(update={"values": values})

    @property
    def _is_pair(self) -> bool:
        return len(self._labels) == len(self._by_label) == 2

    @property
    def _is_relabelled(self) -> bool:
        return any(self._known.get(code) != level for code, level in self._by_label.items())

    def converted(self, number: float) -> float:
        coding = self.coding
        return round(number * coding.factor + coding.offset, 10) if coding.converts else number

    @property
    def description(self) -> str:
        feature = self.feature
        if feature.kind == "numeric":
            unit = self.coding.unit if self.coding.converts else feature.unit
            return printable(f"{feature.name}, a number" + (f" in {unit}" if unit else ""))
        listed = (self.coding.values or (self.coding.labels if self._is_relabelled else {})).items()
        cells = (
            [f"{cell} for {meaning}" for cell, meaning in listed]
            or feature.levels
            or ("1 for yes", "0 for no")
        )
        return printable(f"{feature.name}, one of: {', '.join(cells)}")


def columns_of(model: Model) -> list[Column]:
    codings = model.manifest.codings
    return [Column(each, codings.get(each.name) or Coding(column=each.name)) for each in model.features]


def word(cell: Cell) -> str:
    """In lower case, with one spelling for a whole number."""
    with suppress(ValueError, OverflowError):
        if float(cell) == int(float(cell)):
            return str(int(float(cell)))
    return str(cell).strip().lower()


def spellings(key: str) -> list[str]:
    """A column of floating-point numbers spells the code 1 as 1.0."""
    return [key, f"{key}.0"] if key.removeprefix("-").isdecimal() else [key]
