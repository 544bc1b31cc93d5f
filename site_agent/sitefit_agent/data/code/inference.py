"""Declares a feature from what its column holds, for a model that is yet to be developed."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.feature import MAX_LEVELS, Feature
from sitefit.errors import BadInput
from sitefit.files import validated
from sitefit_agent.data.arrays import unique
from sitefit_agent.data.code.coding import ColumnCoder
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.cells import MISSING, SEX, TRUTH, read_number, read_quantity, word
from sitefit_agent.data.read.headings import split_heading

# A number that is not part of a code such as I21.4 or T2.
_FIGURE = re.compile(r"(?<![^\W_])(?<![.,])\d+(?P<fraction>[.,]\d+)?")
_RANGE = re.compile(r"# ?(?:-|–|to|,) ?<?#")
# Labels that differ only in a whole number, such as 1a and 2a, are levels until there are this many.
_MOST_NUMBERED_LEVELS = 12


def infer_feature(reading: ColumnCoder) -> Feature:
    """Binary if it reads as yes or no, numeric if it holds measurements, and otherwise categorical.

    No range is given, because the lowest and highest values are each one patient's.
    """
    name, mapping = reading.feature.name, reading.mapping
    read = reading.numbers(reading.stated.model_copy(update={"values": {}}))
    values, text = read.values, read.text
    numbers = reading.counts[~np.isnan(values)].sum()
    worded = any(isinstance(meaning, str) for meaning in mapping.values.values())
    mostly_numbers = numbers >= reading.counts[text].sum() and not worded
    # With no word and no listed code, only a column of noughts and ones can be anything but numeric.
    is_plain = not (text.any() or mapping.values) and reading.counts[values > 1].sum() > numbers / 2
    if is_plain or (mostly_numbers and len(unique(values[~np.isnan(values)])) > MAX_LEVELS):
        return _numeric(reading)
    labels = distinct_labels(reading)
    truths = [rows for label, rows in labels.items() if word(label) in TRUTH]
    strays = any(word(label) not in TRUTH and word(label)[-1:].isdigit() for label in labels)
    sexes = {SEX.get(word(label)) for label in labels}
    if 50 * sum(truths) >= 49 * labels.total() > 0 and not strays and "male" not in sexes:
        return Feature(name=name, kind="binary")
    given = {word(meaning) for meaning in mapping.values.values()}
    measured = _are_measurements([label for label in labels if word(label) not in given])
    # Among bands such as 20-50, "<=20" and ">50" are bands too, however many rows hold them.
    banded = any(_RANGE.search(_FIGURE.sub("#", label)) for label in labels)
    if (mostly_numbers and not banded) or measured or (mapping.values and not worded):
        return _numeric(reading)
    if not 2 <= len(labels) <= MAX_LEVELS:
        raise BadInput(
            f"{reading.where} holds {len(labels):,} different words, such as "
            f"{reading.examples(text)}; a category needs 2 to {MAX_LEVELS}. Leave it "
            f"out, or group them in values, {reading.advice.place}.",
            code=Code.UNCLEAR_VALUES,
            feature=name,
        )
    fields = {"name": name, "kind": "categorical", "levels": sorted(labels, key=word)}
    return validated(Feature, fields, source=reading.where)


def _are_measurements(labels: Iterable[str]) -> bool:
    """Whether labels are numbers in some dress, as 1.4, "1.4 mmol/L", "~1.4", "140 H" and "120/80" are."""
    shapes: Counter[str] = Counter()
    whole = decimal = 0
    for label in labels:
        figure, shape = _FIGURE.search(label), _FIGURE.sub("#", label)
        if not figure or _RANGE.search(shape):
            continue
        if shape[0] in "<>≤≥":  # these also end a list of bands
            shapes[shape] += 1
        elif figure["fraction"]:
            decimal += 1
        elif read_number(label) or read_quantity(label):
            whole += 1
        elif not shape[0].isalpha():
            shapes[shape] += 1
    return decimal >= 2 or whole + decimal >= 3 or max(shapes.values(), default=0) > _MOST_NUMBERED_LEVELS


def _numeric(reading: ColumnCoder) -> Feature:
    """A model that knows its units lets the next site's be checked, so take the only one that fits."""
    check, sample = reading.unit_check, reading.sample.without(reading.stand_ins)
    unit = reading.mapping.unit if reading.mapping.scale else check.declared
    if not unit and not reading.mapping.scale and sample.size and sample.values[0] >= 0:
        fits = check.fitting(sample)
        unit = fits[0] if len(fits) == 1 else None
    return validated(Feature, {"name": reading.feature.name, "unit": unit}, source=reading.where)


def unit_notes(inferred: Iterable[Feature], dataset: Dataset) -> list[str]:
    """A unit that no one declared changes no value here, but other sites' values will be converted to it."""
    taken = []
    for each in inferred:
        mapping = dataset.column(each.name)
        if each.unit and not mapping.unit and not split_heading(mapping.column or each.name)[1]:
            taken.append(f"{each.name} in {each.unit}")
    if not taken:
        return []
    return [
        f"The model records {', '.join(taken)}, judging by the data. If that is wrong, set unit in a mapping."
    ]


def entry_labels(reading: ColumnCoder) -> list[str | None]:
    """Each entry's label under the mapping. Spellings of one label take the commonest; missing is None."""
    mapping = reading.mapping
    meanings = {word(cell): str(meaning) for cell, meaning in mapping.values.items()}
    absent = MISSING | {word(cell) for cell in (*reading.dataset.missing, *mapping.missing)}
    texts = [meanings.get(word(text), " ".join(text.split())) for text in reading.column.texts.to_pylist()]
    keys = [word(text) for text in texts]
    if {SEX.get(key) for key in keys} >= {"male", "female"}:
        keys = [SEX.get(key, key) for key in keys]
    commonest: dict[str, str] = {}
    for _, text, key in sorted(zip((-reading.counts).tolist(), texts, keys, strict=True)):
        commonest.setdefault(key, text)
    return [None if key in absent else commonest[key] for key in keys]


def distinct_labels(reading: ColumnCoder) -> Counter[str]:
    labels: Counter[str] = Counter()
    for label, rows in zip(entry_labels(reading), reading.counts.tolist(), strict=True):
        if label is not None and rows:
            labels[label] += rows
    return labels
