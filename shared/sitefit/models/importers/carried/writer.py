"""Writes the ONNX that joins converted parts, for one patient. Its numbers are float64."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from sitefit.domain.feature import Feature
from sitefit.domain.grouping import grouped_by
from sitefit.errors import BadInput
from sitefit.models.arrays import Floats, Weights
from sitefit.models.graph.operators import ML, OPERATORS, checked_copy
from sitefit.models.terms import Factor, Term

OPSETS = {"": 18, ML: 3}


@dataclass(frozen=True)
class Number:
    """A column: one place in a tensor of shape (1, width)."""

    tensor: str
    place: int = 0
    width: int = 1


@dataclass(frozen=True, eq=False)
class Lookup:
    """A column that a category decides: a cell for each level, and last for a gap.

    Text thus never enters the graph. `code` holds the level's index. `levels` names them while the column is
    still as the author gave it.
    """

    code: str
    cells: Sequence[Any]
    levels: tuple[str, ...] = ()


Column = Number | Lookup


class Writer:
    """A graph whose input is the design of `terms`, from which `columns` gives each feature back."""

    def __init__(
        self,
        features: Sequence[Feature],
        categories: Mapping[str, list[Any]],
        fills: Floats,
        opsets: Mapping[str, int] = OPSETS,
    ) -> None:
        self._opsets, self._names = opsets, count()
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self.terms: list[Term] = []
        columns: dict[str, Column] = {}
        places: dict[str, tuple[int, int]] = {}
        for feature, fill in zip(features, fills, strict=True):
            if feature.levels:
                columns[feature.name] = self._category(feature, categories[feature.name])
            else:
                value = self._term(feature=feature.name)
                gap = value if np.isnan(fill) else self._term(feature=feature.name, is_missing=True)
                places[feature.name] = value, gap
        if places:
            columns.update(zip(places, self._numbers(*zip(*places.values(), strict=True)), strict=True))
        self.columns = {feature.name: columns[feature.name] for feature in features}

    @property
    def fields(self) -> dict[str, Any]:
        """Those of the manifest."""
        return {"kind": "onnx", "link": "risk", "terms": self.terms}

    def op(self, kind: str, *inputs: Any, **settings: Any) -> str:
        """The name of an operator's output. An input that is no name is a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        domain = ML if kind in OPERATORS[ML] else ""
        self._nodes.append(helper.make_node(kind, names, [name := self._name()], domain=domain, **settings))
        return name

    def constant(self, values: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(values), name := self._name()))
        return name

    def cast(self, tensor: str, kind: int = TensorProto.DOUBLE) -> str:
        return self.op("Cast", tensor, to=kind)

    def as_float32(self, tensor: str) -> str:
        """Rounded, and still float64."""
        return self.cast(self.cast(tensor, TensorProto.FLOAT))

    def pick(self, tensor: str, places: Sequence[int]) -> str:
        return self.op("Gather", tensor, np.array(places, np.int64), axis=1)

    def fixed(self, cell: Any) -> Lookup:
        """A column that holds the same for every patient."""
        return Lookup(self.constant(np.zeros(1, np.int64)), [cell])

    def matrix(self, columns: Sequence[Column]) -> str:
        """The columns side by side."""
        sources = grouped_by(columns, lambda each: each.code if isinstance(each, Lookup) else each.tensor)
        parts = [self._from_one(source, each) for source, each in sources.items()]
        joined = parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=1)
        places = {id(each): at for at, each in enumerate(one for own in sources.values() for one in own)}
        order = [places[id(each)] for each in columns]
        return joined if order == list(range(len(order))) else self.pick(joined, order)

    def spliced(self, model: ModelProto, inputs: Sequence[str]) -> str:
        """Add another graph, fed by `inputs`. Its one output becomes a row of float64."""
        graph = checked_copy(model).graph
        names = {"": ""} | {each.name: given for each, given in zip(graph.input, inputs, strict=True)}
        for tensor in graph.initializer:
            names[tensor.name] = tensor.name = self._name()
        for node in graph.node:
            names |= {name: self._name() for name in node.output if name}
            node.input[:], node.output[:] = (
                [names[name] for name in each] for each in (node.input, node.output)
            )
        self._constants += graph.initializer
        self._nodes += graph.node
        return self.op("Reshape", self.cast(names[graph.output[0].name]), np.array([1, -1], np.int64))

    def risk(self, outputs: str, width: int, gives_risks: bool) -> str:
        """The risk of the second class, from one or two probabilities or logits."""
        last = self.pick(outputs, [width - 1])
        if gives_risks:
            return last
        return self.sigmoid(last if width == 1 else self.op("Sub", last, self.pick(outputs, [0])))

    def sigmoid(self, logit: str) -> str:
        # The runtime's own Sigmoid is an approximation.
        return self.op("Div", 1.0, self.op("Add", self.op("Exp", self.op("Neg", logit)), 1.0))

    def weights(self, risk: str, sign: int) -> Weights:
        """The finished graph. `sign` is −1 if `risk` is that of the non-event."""
        risk = risk if sign > 0 else self.op("Sub", 1.0, risk)
        # float32 can pass either end by a rounding error. Unlike Clip, this keeps a NaN.
        for beyond, end in (("Less", 0.0), ("Greater", 1.0)):
            risk = self.op("Where", self.op(beyond, risk, end), end, risk)
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.DOUBLE, [1, width])]
            for name, width in (("design", len(self.terms)), (risk, 1))
        )
        model = helper.make_model(
            helper.make_graph(self._nodes, "model", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid(*pair) for pair in self._opsets.items()],
        )
        return {"graph": np.frombuffer(checked_copy(pruned(model, risk)).SerializeToString(), np.uint8)}

    def _name(self) -> str:
        return f"v{next(self._names)}"

    def _term(self, **factor: Any) -> int:
        self.terms.append((Factor(**factor),))
        return len(self.terms) - 1

    def _category(self, feature: Feature, categories: list[Any]) -> Lookup:
        places = [self._term(feature=feature.name, levels=(level,)) for level in feature.levels]
        # With no level marked, the code is that of a gap.
        steps = np.arange(-len(places), 0.0)[:, None]
        code = self.op("Add", self.op("MatMul", self.pick("design", places), steps), float(len(places)))
        code = self.op("Reshape", self.cast(code, TensorProto.INT64), np.ones(1, np.int64))
        return Lookup(code, [*categories, np.nan], feature.levels)

    def _numbers(self, values: Sequence[int], gaps: Sequence[int]) -> list[Column]:
        """The numeric features in one tensor, since each operator costs every patient time.

        Both are places in the design. A feature that takes no gap has its value's place in each.
        """
        tensor = self.pick("design", values)
        if values != gaps:
            marked = self.cast(self.pick("design", gaps), TensorProto.BOOL)
            tensor = self.op("Where", self.op("And", marked, np.not_equal(values, gaps)), np.nan, tensor)
        return numbers(tensor, len(values))

    def _from_one(self, source: str, columns: list[Any]) -> str:
        if isinstance(columns[0], Number):
            places = [each.place for each in columns]
            return source if places == list(range(columns[0].width)) else self.pick(source, places)
        try:
            cells = [[np.nan if pd.isna(cell) else float(cell) for cell in each.cells] for each in columns]
        except ValueError as error:
            raise BadInput(
                f"Cannot import a step that reads text ({error}). Put a OneHotEncoder before it."
            ) from None
        return self.op("Gather", np.array(cells).T, source, axis=0)


def numbers(tensor: str, width: int) -> list[Column]:
    return [Number(tensor, place, width) for place in range(width)]


def pruned(model: ModelProto, output: str) -> ModelProto:
    """The model with this one output, and without whatever does not lead to it."""
    graph, needed, kept = model.graph, {output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    outputs = [each for each in graph.output if each.name == output] or [
        helper.make_empty_tensor_value_info(output)
    ]
    constants = {each.name for each in graph.initializer}
    smaller = helper.make_graph(
        kept[::-1],
        "model",
        [each for each in graph.input if each.name not in constants],
        outputs,
        [each for each in graph.initializer if each.name in needed],
        sparse_initializer=graph.sparse_initializer,
    )
    return helper.make_model(smaller, opset_imports=model.opset_import, functions=model.functions)


def without_zip_map(model: ModelProto) -> ModelProto:
    """Converters end a classifier by pairing its probabilities with their labels. This keeps the numbers."""
    pairing = next((node for node in model.graph.node if node.op_type == "ZipMap" and node.input), None)
    return pruned(model, pairing.input[0]) if pairing else model
