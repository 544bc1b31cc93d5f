"""What the codes in a column mean: yes or no, an event, or one of a feature's levels."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, permutations

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.domain.words import level_words
from sitefit.errors import BadInput
from sitefit.wording import listed
from sitefit_agent.data.arrays import Flags, Floats, Indices
from sitefit_agent.data.dataset import Cell
from sitefit_agent.data.read.advice import Suggestions, quoted
from sitefit_agent.data.read.cells import MISSING, TRUTH, read_number, word
from sitefit_agent.data.read.column import Column

# A suggested list or table names every cell in question, so past this many none is suggested.
MOST_LISTED = 30
_MOST_OPTIONS = 6

_DEATH = re.compile(r"death|dead|died|mortality|expired|deceased", re.IGNORECASE)
# Under a name that takes no side, death is the event. Under "sepsis" these words mean a wrong column.
_STATUS = re.compile(
    r"status|outcome|discharge|disposition|vital|^(y|event|label|target|result)$", re.IGNORECASE
)
_SURVIVAL = re.compile(r"surviv|alive|living", re.IGNORECASE)
_VITAL_STATUS = dict.fromkeys(("dead", "died", "death", "deceased", "expired"), 1.0) | dict.fromkeys(
    ("alive", "survived", "living"), 0.0
)


def vocabulary(feature: Feature) -> dict[str, float]:
    return level_words(feature, word)


def outcome_vocabulary(name: str) -> dict[str, float]:
    about_death = _DEATH.search(name) or (_STATUS.search(name) and not _SURVIVAL.search(name))
    return TRUTH | (_VITAL_STATUS if about_death else {})


def distinct(column: Column, entries: Flags, counts: Indices, most: int = MOST_LISTED + 1) -> list[str]:
    """Some entries' texts, the commonest first, with one spelling of each."""
    found = np.flatnonzero(entries & (counts > 0))
    texts: dict[str, str] = {}
    for entry in found[np.argsort(-counts[found], kind="stable")]:
        texts.setdefault(word(column.text(entry)), column.text(entry))
        if len(texts) == most:
            break
    return list(texts.values())


def examples(column: Column, entries: Flags, counts: Indices) -> str:
    """The commonest of some entries, as a sentence shows them."""
    return ", ".join(map(quoted, distinct(column, entries, counts, most=4)))


def discarding(advice: Suggestions, condition: str, already: Sequence[Cell], cells: Sequence[str]) -> str:
    """The option of listing these cells as missing, if they are few enough to list."""
    missing = [*already, *map(as_setting, cells)]
    return advice.option(condition, missing=missing) if len(cells) <= MOST_LISTED else ""


def as_setting(cell: str) -> Cell:
    """A cell as a mapping lists it: a whole number needs no quotes."""
    return int(cell) if re.fullmatch(r"-?[1-9][0-9]{0,14}|0", cell) else cell


@dataclass(frozen=True)
class Codebook:
    """One column's codes under a mapping's `table` of values. With no `levels`, they mean 1 or 0.

    Once there is a table, the usual words no longer count: beside `{ 2 = 1 }`, a 1 cannot be taken for yes.
    """

    column: Column
    counts: Indices
    known: Mapping[str, float]
    table: Mapping[str, Cell]
    missing: Sequence[Cell]
    levels: Sequence[str]
    advice: Suggestions

    @cached_property
    def _words(self) -> list[str]:
        return [word(text) for text in self.column.texts.to_pylist()]

    @cached_property
    def _read(self) -> Floats:
        names = {word(level) for level in self.levels if not read_number(level)}
        # Beside a plus, a dash is more likely a minus than a gap.
        meanings = dict.fromkeys(MISSING - {"-"} if "+" in self._words else MISSING, np.nan)
        meanings |= {key: value for key, value in self.known.items() if not self.table or key in names}
        meanings |= dict.fromkeys(map(word, self.missing), np.nan)
        for cell, meaning in self.table.items():
            if word(meaning) not in self.known:
                raise BadInput(
                    f'The mapping reads "{cell}" as "{meaning}" in column "{self.column.name}", but the '
                    f"model knows only {self.choices}. Correct it in values, {self.advice.place}.",
                    code=Code.UNCLEAR_VALUES,
                )
            meanings[word(cell)] = self.known[word(meaning)]
        return np.array([meanings.get(key, np.inf) for key in self._words])

    @property
    def values(self) -> Floats:
        return np.where(self.unknown, np.nan, self._read)

    @cached_property
    def unknown(self) -> Flags:
        return np.isinf(self._read)

    @property
    def left_to_default(self) -> Flags:
        """The entries in use that a table omits, and that would have had a meaning without it."""
        usual = np.array([key in self.known for key in self._words])
        return self.unknown & usual & (self.counts > 0)

    @property
    def choices(self) -> str:
        return ", ".join(self.levels or ("1", "0"))

    def options(self, yes: str = "means yes", no: str = "means no") -> str:
        """A whole table for each plausible reading. Only the site can say which is true."""
        seen = sorted(distinct(self.column, ~np.isnan(self._read), self.counts), key=code_order)
        if len(seen) > MOST_LISTED:
            return ""
        settled = self._settled(seen)
        unsettled = [cell for cell in seen if word(cell) not in set(map(word, settled))]
        readings = (
            self._as_levels(settled, unsettled)
            if self.levels
            else self._as_answers(settled, unsettled, yes, no)
        )
        if not unsettled:
            readings = iter([("If the others mean what they usually do", {})])
        return "".join(
            self.advice.option(
                condition, values=dict(sorted((settled | more).items(), key=lambda c: code_order(c[0])))
            )
            for condition, more in islice(readings, _MOST_OPTIONS)
        )

    def _settled(self, seen: Sequence[str]) -> dict[str, Cell]:
        """The table, and the usual words. Numbers keep their usual meaning only if every one is seen."""
        numerals = {key for key in self.known if key.isdigit()}
        doubted = set(map(word, self.table)) | (set() if numerals <= set(map(word, seen)) else numerals)
        usual = {
            cell: int(self.known[word(cell)]) for cell in seen if word(cell) in self.known.keys() - doubted
        }
        meant = {*usual.values(), *(self.known[word(meaning)] for meaning in self.table.values())}
        if self.table and len(meant) < 2:
            usual = {}
        return {**self.table, **{cell: self.levels[at] if self.levels else at for cell, at in usual.items()}}

    def _as_answers(
        self, settled: Mapping[str, Cell], cells: Sequence[str], yes: str, no: str
    ) -> Iterator[tuple[str, dict[str, Cell]]]:
        meant = {self.known[word(meaning)] for meaning in settled.values()}
        if 1 in meant:
            yield f"If {_each(cells)} {no}", dict.fromkeys(cells, 0)
        for cell in reversed(cells) if 1 not in meant or len(cells) > 1 else ():
            yield f"If {quoted(cell)} {yes}", {other: int(other == cell) for other in cells}
        if 0 in meant and (1 in meant or len(cells) > 1):
            yield f"If {_each(cells)} {yes}", dict.fromkeys(cells, 1)
        if not meant and len(cells) == 1:
            yield f"If {quoted(cells[0])} {no}", {cells[0]: 0}

    def _as_levels(
        self, settled: Mapping[str, Cell], cells: Sequence[str]
    ) -> Iterator[tuple[str, dict[str, Cell]]]:
        taken = {self.known[word(meaning)] for meaning in settled.values()}
        free = [level for index, level in enumerate(self.levels) if index not in taken]
        if len(cells) > len(free):
            for level in self.levels:
                yield f"If {_each(cells)} is {level}", dict.fromkeys(cells, level)
            return
        for order in permutations(free, len(cells)):
            pairs: dict[str, Cell] = dict(zip(cells, order, strict=True))
            yield f"If {listed([f'{quoted(cell)} is {level}' for cell, level in pairs.items()])}", pairs


def _each(cells: Sequence[str]) -> str:
    return ("each of " if len(cells) > 1 else "") + listed([quoted(cell) for cell in cells])


def code_order(cell: str) -> tuple[int, str]:
    """Whole numbers by their size, and then words."""
    return len(cell) if cell.isdigit() else 99, cell
