"""Turns one column into an outcome: 1, 0, a competing event, or not known."""

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.follow_up import COMPETING
from sitefit.errors import BadInput
from sitefit_agent.data.arrays import Floats
from sitefit_agent.data.code.codes import Codebook, discarding, distinct, examples, outcome_vocabulary
from sitefit_agent.data.code.labels import as_levels, named_in
from sitefit_agent.data.dataset import Cell, Dataset, OutcomeMapping
from sitefit_agent.data.read.advice import Suggestions
from sitefit_agent.data.read.cells import word
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.table import SourceTable


def outcome_codebook(dataset: Dataset, column: Column, name: str) -> Codebook:
    mapping, advice = dataset.outcome(name), Suggestions(dataset, "outcomes", name)
    column = as_levels(column, outcome_vocabulary(name), named_in(dataset, mapping))
    missing = (*dataset.missing, *mapping.missing, *mapping.competing)
    table = {cell: meaning for cell, meaning in mapping.values.items() if cell not in mapping.competing}
    known = outcome_vocabulary(name) | ({"censored": 0.0, "event": 1.0} if mapping.is_timed else {})
    return Codebook(column, column.counts, known, table, missing, (), advice)


def _unknown_status(codebook: Codebook, mapping: OutcomeMapping, where: str, held: str) -> BadInput:
    column, cells = codebook.column, distinct(codebook.column, codebook.unknown, codebook.column.counts)
    settled: dict[str, Cell] = {
        cell: status
        for status in (0, 1)
        for cell in distinct(column, codebook.values == status, column.counts)
    }
    meanings: dict[str, Cell] = {"a competing event": "competing", "the event": 1, "censored": 0}
    options = (
        codebook.advice.option(
            f"If that is {words}", values=settled | mapping.values | dict.fromkeys(cells, meaning)
        )
        for words, meaning in meanings.items()
        if len(cells) == 1 and 0 in settled.values()
    )
    return BadInput(
        f"{where} has an unknown status: {held}. Say whether each value is the event (1), censored (0) or "
        f'"competing", in values {codebook.advice.place}. A command may also take --competing VALUE.'
        + "".join(options),
        code=Code.OUTCOME_NOT_BINARY,
    )


def code_outcome(table: SourceTable, dataset: Dataset, column: Column, name: str) -> Floats:
    """1, 0, COMPETING or NaN for each row. No share of unclear outcomes is tolerated."""
    codebook, mapping = outcome_codebook(dataset, column, name), dataset.outcome(name)
    column, where = codebook.column, f'{table.source}, column "{column.name}" (outcome {name})'
    if codebook.unknown.any():
        raise _unclear_outcome(codebook, mapping, where)
    competing = set(map(word, mapping.competing))
    competes = [word(text) in competing for text in column.texts.to_pylist()]
    values = np.where(competes, COMPETING, codebook.values)
    if np.isnan(values).all():
        raise BadInput(f"{where} is empty. Check the export.", code=Code.MISSING_OUTCOME)
    return values.take(column.codes)


def _unclear_outcome(codebook: Codebook, mapping: OutcomeMapping, where: str) -> BadInput:
    column, unknown = codebook.column, codebook.unknown
    held = f"{column.counts[unknown].sum():,} rows hold {examples(column, unknown, column.counts)}"
    if mapping.is_timed:
        return _unknown_status(codebook, mapping, where, held)
    fault = f"has codes that values leaves out: {held}" if codebook.table else f"is not binary: {held}"
    cells = distinct(column, unknown, column.counts)
    options = codebook.options("is the event", "is no event")
    if {0, 1} <= set(codebook.values.tolist()):
        unknowable = "If the outcome is not known in those rows"
        options += discarding(codebook.advice, unknowable, mapping.missing, cells)
    return BadInput(
        f"{where} {fault}. Check that it is the right column. "
        f"Then say which values are events (1) and which are not (0), naming every one.{options}",
        code=Code.OUTCOME_NOT_BINARY,
    )
