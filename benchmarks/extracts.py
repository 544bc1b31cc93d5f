"""Simulated extracts of 25 features, in the shapes that hospitals export."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import csv

NAMES = [f"x{index}" for index in range(25)]
LEVELS = ("elective", "emergency", "urgent", "transfer")
_BATCH_ROWS = 100_000


@dataclass(frozen=True)
class Shape:
    """The last `worded` features are text. A file with `visits` has an identifier and a time in each row."""

    decimals: int
    worded: int = 0
    missing: float = 0.05
    visits: bool = False

    @property
    def measured(self):
        return NAMES[: len(NAMES) - self.worded]


SHAPES = {
    "two decimals": Shape(2),
    "three decimals": Shape(3),
    "full precision": Shape(15),
    "text codes": Shape(1, worded=10),
    "mostly missing": Shape(1, worded=10, missing=0.6),
    "identifiers and times": Shape(1, worded=10, visits=True),
}


def write_extract(path, rows, shape):
    generator = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, _BATCH_ROWS):
            batch = _batch(generator, start, min(_BATCH_ROWS, rows - start), shape)
            csv.write_csv(batch, file, csv.WriteOptions(include_header=start == 0, quoting_style="none"))


def _batch(generator, start, size, shape):
    values = generator.normal(50, 10, (len(shape.measured), size)).round(shape.decimals)
    death = generator.random(size) < 1 / (1 + np.exp(7 - values[0] / 10))
    words = generator.choice(LEVELS, (shape.worded, size))
    columns = {
        name: pa.array(column, mask=generator.random(size) < shape.missing)
        for name, column in zip(NAMES, [*values, *words], strict=True)
    }
    if shape.visits:
        columns["patient"] = [f"P{start + number:08}" for number in generator.permutation(size)]
        columns["admitted"] = np.datetime64("2018-01-01T00:00:00") + generator.integers(0, 1 << 27, size)
    return pa.table({**columns, "death": death.astype(int)})
