"""An equation as one SQL expression, for SQLite, DuckDB and PostgreSQL."""

import math
import re
import sqlite3
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from operator import add

from sitefit.errors import BadInput
from sitefit.models.coding import Cell
from sitefit.models.export.arithmetic import Operand, Operator, Value, Writer, combined
from sitefit.models.export.columns import Column, spellings
from sitefit.models.export.steps import written
from sitefit.models.model import Model

# PostgreSQL allows a row 1,664 columns.
MOST_COLUMNS = 1600
_NAME = re.compile(r"sitefit_\d+")
_DIGITS = "'0123456789'"
_SPELT: dict[Operator, str] = {
    "Add": "({} + {})",
    "Sub": "({} - {})",
    "Mul": "({} * {})",
    "Div": "({} / {})",
    "Pow": "POWER({}, {})",
    "Exp": "EXP({})",
    "Log": "LN({})",
    "Floor": "FLOOR({})",
    "Where": "CASE WHEN {} THEN {} ELSE {} END",
    "IsNaN": "{} IS NULL",
    "Or": "{} OR ({})",
    "Equal": "{} = {}",
    "Less": "{} < {}",
    "LessOrEqual": "{} <= {}",
    "Greater": "{} > {}",
    "GreaterOrEqual": "{} >= {}",
}


class SqlWriter(Writer):
    """Each value that is kept becomes a column of a one-row table, in a chain of such tables."""

    def __init__(self) -> None:
        self._kept: dict[str, Value] = {}
        self._stages: dict[int, dict[str, str]] = defaultdict(dict)

    def constant(self, number: float) -> Value:
        if math.isnan(number):
            return Value(self, "CAST(NULL AS DOUBLE PRECISION)")
        # With an exponent, no database takes it for a whole number or a decimal of few digits.
        text = repr(float(number))
        return Value(self, text if "e" in text else f"{text.removesuffix('.0')}e0")

    def op(self, operator: Operator, *operands: Operand) -> Value:
        values = [each if isinstance(each, Value) else self.constant(each) for each in operands]
        texts, stage = [each.text for each in values], max(each.stage for each in values)
        if operator == "Add" and texts[0].startswith("("):
            # Sums go from left to right as they stand, and a parser's stack is short.
            return Value(self, f"{texts[0][:-1]}\n      + {texts[1]})", stage)
        return Value(self, _SPELT[operator].format(*texts), stage)

    def keep(self, value: Value) -> Value:
        return self._column(value, "DOUBLE PRECISION")

    def _column(self, value: Value, kind: str) -> Value:
        if value.text not in self._kept:
            name = f"sitefit_{sum(map(len, self._stages.values())) + 1}"
            self._stages[value.stage][name] = f"CAST({value.text} AS {kind})"
            self._kept[value.text] = self._kept[name] = Value(self, name, value.stage + 1)
        return self._kept[value.text]

    def read(self, column: Column) -> tuple[Value, Value]:
        """Through text, since SQLite would make 0 of a word, and of a heading that the table lacks."""
        heading = _quoted(column.heading, '"')
        text = f"LOWER(TRIM(COALESCE(CAST({heading} AS TEXT), '')))"
        if column.feature.kind == "numeric":
            digits = f"LTRIM(REPLACE(REPLACE({text}, 'e-', ''), 'e+', ''), '+-')"
            # Most cells are plain numbers, and are spared the slower tests.
            plain = f"NULLIF(NULLIF(CAST({heading} AS TEXT), ''), '.')"
            tests = (
                f"CASE WHEN TRIM({plain}, {_DIGITS}) IN ('', '.') THEN 1",
                f"WHEN {text} IN ({_listed(column.blanks)}) THEN 0",
                f"WHEN TRIM({digits}, {_DIGITS}) IN ('', '.') AND {digits} <> '' THEN 1 ELSE -1 END",
            )
            is_number = self.keep(Value(self, "\n      ".join(tests)))
            # SQLite's text has only 15 digits, so the number itself comes from the column.
            cell = Value(self, f"CAST({heading} AS DOUBLE PRECISION)")
            return (is_number > 0).then(cell, math.nan).kept(), is_number < 0
        text = self._column(Value(self, text), "TEXT").text
        cells: dict[str, list[str]] = defaultdict(list)
        for key, level in column.words.items():
            # SQLite's LOWER changes only the letters A to Z.
            cased = (each.encode().lower().decode() for each in (key, key.upper(), key.capitalize()))
            cells[self.constant(level).text] += dict.fromkeys([*spellings(key), *cased])
        cases = " ".join(
            f"WHEN {text} IN ({_listed(each)}) THEN {level}" for level, each in sorted(cells.items())
        )
        code = self.keep(Value(self, f"CASE {cases} ELSE -1 END", 1))
        return (code < 0).then(math.nan, code).kept(), code < 0

    def body(self, model: Model, design: Sequence[Value]) -> Value:
        [(weight, bias)] = model.layers
        terms = (term * each for term, each in zip(design, weight[:, 0].tolist(), strict=True))
        return combined(add, [self.constant(bias[0]), *terms])

    def finished(self, output: Value) -> str:
        needed, tables = set(_NAME.findall(output.text)), list[str]()
        for stage, own in sorted(self._stages.items(), reverse=True):
            # Every column that a table passes on is copied for each patient, so it passes only those in use.
            passed = [name for at in range(stage) for name in self._stages[at] if name in needed]
            if len(passed) + len(own) > MOST_COLUMNS:
                raise BadInput("The equation is too large for one SQL expression. Export it with --to onnx.")
            needed.update(_NAME.findall(" ".join(own.values())))
            columns = [", ".join(passed), *(f"{formula} AS {name}" for name, formula in own.items())]
            # Without LIMIT, a planner would paste each column's formula into every place that uses it.
            tables.append(
                f"  step_{stage + 1} AS (SELECT\n    "
                + ",\n    ".join(filter(None, columns))
                + f"\n  {f'FROM step_{stage} ' * bool(stage)}LIMIT 1)"
            )
        result = f"SELECT CAST({output.text} AS DOUBLE PRECISION) FROM step_{len(self._stages)}"
        return "(WITH\n" + ",\n".join(reversed(tables)) + f"\n{result})\n"


def to_sql(model: Model, about: Sequence[str]) -> bytes:
    if model.manifest.kind != "logistic":
        raise BadInput(f"Only an equation can be written as SQL, and {model.name} is none. Use --to onnx.")
    writer = SqlWriter()
    expression = writer.finished(written(model, writer))
    lines = (*about, "Use it as: SELECT *, <this expression> AS risk FROM your_table")
    return ("".join(f"-- {line}\n" for line in lines) + expression).encode()


def run_sql(content: bytes, cells: Mapping[str, Sequence[Cell | None]]) -> list[float | None]:
    headings = ", ".join(_quoted(heading, '"') for heading in cells)
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute(f"CREATE TABLE patients ({headings})")
            rows = zip(*cells.values(), strict=True)
            database.executemany(f"INSERT INTO patients VALUES ({', '.join('?' * len(cells))})", rows)
            return [risk for (risk,) in database.execute(f"SELECT {content.decode()} FROM patients")]
        except sqlite3.Error as error:
            raise BadInput(
                f"SQLite cannot run the export ({error}), so it was not written. Use --to onnx."
            ) from None


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, mark * 2) + mark


def _listed(texts: Sequence[str]) -> str:
    return ", ".join(_quoted(text, "'") for text in texts)
