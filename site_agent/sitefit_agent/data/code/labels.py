"""Value labels: whether a labelled cell of a SAS, SPSS or Stata file is read by its code or by its label.

Each function gives the column as a plain file would hold it, entry for entry. Whichever of code and label the
site's mapping names is the one that is kept, so a mapping may name either.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from sitefit.domain.feature import Feature
from sitefit.domain.words import NO_VALUE, bare_label, stands_in
from sitefit_agent.data.arrays import strings, to_arrow, to_numpy
from sitefit_agent.data.code.codes import vocabulary
from sitefit_agent.data.dataset import ColumnMapping, Dataset, OutcomeMapping
from sitefit_agent.data.read.cells import ANSWERS, MISSING, TRUTH, fold, read_number, word
from sitefit_agent.data.read.column import Column, spell
from sitefit_agent.data.read.headings import legend
from sitefit_agent.data.read.numbers import plain_numbers
from sitefit_agent.data.read.table import SourceTable

_NEGATIONS = dict.fromkeys(("not", "non", "without", "never"), "no")


def as_feature(column: Column, feature: Feature, named: Collection[str]) -> Column:
    return (as_numbers if feature.kind == "numeric" else as_levels)(column, vocabulary(feature), named)


def labelled(column: Column, labels: Mapping[str, str]) -> Column:
    """With labels that its own file lacks. A cell such as 1.0 or 01 is respelt, so that it finds its own."""
    if column.numeric or not labels:
        return replace(column, labels=labels)
    codes, texts = {word(code): code for code in labels}, column.texts.to_pylist()
    # A measurement has many entries, and few are a code, so the rest are not read one by one.
    plain, numbers = plain_numbers(column), [each.value(None) for each in map(read_number, codes) if each]
    for entry in np.flatnonzero(np.isnan(plain) | np.isin(plain, numbers)):
        is_doubtful = (number := read_number(text := texts[entry])) and number.ambiguous
        if not (text in labels or is_doubtful):
            texts[entry] = codes.get(word(text), text)
    return replace(column, entries=strings(texts), labels=labels)


def without_labels(table: SourceTable, dataset: Dataset) -> SourceTable:
    """For writing as text, which has no place for labels."""
    named: dict[Column, set[str]] = {}
    sections: dict[str, ColumnMapping | OutcomeMapping] = {**dataset.columns, **dataset.outcomes}
    for name, mapping in sections.items():
        named |= dict.fromkeys(table.matching(mapping.column or name), named_in(dataset, mapping))
    columns = (
        as_written(each, TRUTH, named.get(each, set(map(word, dataset.missing)))) for each in table.columns
    )
    return replace(table, columns=tuple(columns))


def named_in(dataset: Dataset, mapping: ColumnMapping | OutcomeMapping) -> set[str]:
    """The words of the cells that a site's mapping speaks of."""
    real = mapping.real if isinstance(mapping, ColumnMapping) else ()
    return set(map(word, (*dataset.missing, *mapping.missing, *mapping.values, *real)))


def as_levels(column: Column, known: Mapping[str, float], named: Collection[str]) -> Column:
    """For a feature or an outcome that knows the words in `known`. `named` are the words of the mapping.

    A label that is one of those words decides. Codes serve only if all are known and no label disagrees:
    0 and 1 for "No sepsis" and "Sepsis", but not for "Died in hospital" and "Discharged alive".
    """
    column = _with_legend(column)
    labels = _levels(column, known.keys() | set(named))
    codes_serve = all(word(code) in known and _agrees(code, label, known) for code, label in labels.items())

    def choose(code: str, label: str) -> str:
        if word(label) in known:
            return label
        return "" if code not in labels else code if codes_serve else label

    plain = _respelt(column, named, choose)
    if codes_serve:
        return plain
    # Beside 1 for "No" and 2 for "Yes", a 0 does not have its usual meaning.
    digits, meant = set(filter(str.isdigit, known)) - set(named), {*column.labels, *labels.values()}
    stray = {text for text in column.texts.to_pylist() if word(text) in digits} - meant
    return replace(
        plain, entries=strings([f"{t} (no label)" if t in stray else t for t in plain.texts.to_pylist()])
    )


def as_numbers(column: Column, binary: Mapping[str, float], named: Collection[str]) -> Column:
    """For a measurement or a score. A pair of labelled codes is a yes or no, by the words in `binary`."""
    said = legend(column.name)
    if len(said) == 2 and all(word(label) in ANSWERS for label in said.values()):
        column = _with_legend(column)
    labels = _levels(column, named)
    if len(labels) == 2 and (_all_labelled(column) or all(word(each) in binary for each in labels.values())):
        levels = as_levels(column, binary, named)
        texts = levels.texts.to_pylist()
        plain = (spell(binary[word(t)]) if word(t) in binary and word(t) not in named else t for t in texts)
        return replace(levels, entries=strings(list(plain)))

    def choose(code: str, label: str) -> str:
        if code not in labels:
            return ""
        return label if stands_in(code, labels) else code

    return _respelt(column, named, choose)


def as_written(column: Column, binary: Mapping[str, float], named: Collection[str]) -> Column:
    """For a column whose kind no model declares: its labels, if every value has one."""
    labels = _levels(column, named)
    if not labels or not _all_labelled(column):
        return as_numbers(column, binary, named)
    return _respelt(column, named, lambda code, label: label if code in labels else "")


def _with_legend(column: Column) -> Column:
    """A heading such as "Status (0=dead, 1=alive)" labels the values of a file that has no other way to."""
    return column if column.labels else labelled(column, legend(column.name))


def _levels(column: Column, meant: Collection[str]) -> dict[str, str]:
    """The labels that stand for a value, and not for the lack of one."""
    labels = {code: bare_label(code, label) for code, label in column.labels.items()}
    return {
        code: label
        for code, label in labels.items()
        if word(label) in meant or not (fold(label) in MISSING or NO_VALUE.fullmatch(word(label)))
    }


def _all_labelled(column: Column) -> bool:
    few = len(column.entries) <= len(column.labels) + 1
    return few and set(column.texts.to_pylist()) <= {"", *column.labels}


def _agrees(code: str, label: str, known: Mapping[str, float]) -> bool:
    words = (_NEGATIONS.get(each, each) for each in re.findall(r"[^\W\d]{2,}", fold(label)))
    return all(known[each] == known[word(code)] for each in words if each in known)


def _respelt(column: Column, named: Collection[str], choose: Callable[[str, str], str]) -> Column:
    if not column.labels:
        return column
    chosen = {}
    for code, label in column.labels.items():
        spellings = (code, label, bare_label(code, label))
        chosen[code] = next((each for each in spellings if word(each) in named), choose(code, spellings[-1]))
    texts = column.texts.to_pylist()
    if column.numeric and all(text in (code, "") for code, text in chosen.items()):
        emptied = np.array([chosen.get(text) == "" for text in texts], bool)
        numbers = np.where(emptied, np.nan, to_numpy(column.entries))
        return replace(column, entries=to_arrow(numbers))
    return replace(column, entries=strings([chosen.get(text, text) for text in texts]))
