"""A model as an ONNX graph, with an input for each column and any number of patients."""

import math
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from sitefit.models.coding import Cell
from sitefit.models.export.arithmetic import Operand, Operator, Value, Writer
from sitefit.models.export.columns import Column, spellings
from sitefit.models.export.steps import written
from sitefit.models.graph.body import session_of
from sitefit.models.graph.operators import ML
from sitefit.models.model import Model
from sitefit.models.trees import Trees

_UNREADABLE, _BLANK = -2, -1


class GraphWriter(Writer):
    """Each value is a vector of float64, or of truths."""

    def __init__(self) -> None:
        self._names = (f"sitefit_{number}" for number in count())
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: dict[str, int] = {}
        self._opsets = {"": 18, ML: 2}

    def constant(self, number: float) -> Value:
        return Value(self, self._tensor(float(number)))

    def op(self, operator: Operator, *operands: Operand) -> Value:
        names = (each.text if isinstance(each, Value) else float(each) for each in operands)
        return Value(self, self._node(operator, *names))

    def read(self, column: Column) -> tuple[Value, Value]:
        self._inputs[column.heading] = TensorProto.STRING if column.is_text else TensorProto.DOUBLE
        x = Value(self, column.heading)
        if column.feature.kind == "numeric":
            endless = (x > 1e300) | (x < -1e300)
            return endless.then(math.nan, x), endless
        if column.is_text:
            written_as = (*column.feature.levels, *map(str, column.coding.values))
            codes = {
                spelt: _BLANK if math.isnan(level) else int(level)
                for key, level in column.words.items()
                for spelt in (
                    *spellings(key),
                    key.upper(),
                    key.capitalize(),
                    *(each for each in written_as if each.lower() == key),
                )
            }
            settings = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
            code = self._node("LabelEncoder", x.text, domain=ML, default_int64=_UNREADABLE, **settings)
            x = Value(self, self._node("Cast", code, to=TensorProto.DOUBLE))
        else:
            cell, x = x, x.apply("IsNaN").then(_BLANK, (x.equals(0) | x.equals(1)).then(x, _UNREADABLE))
            for stand_in in column.stand_ins:
                x = cell.equals(stand_in).then(_BLANK, x)
        return (x < 0).then(math.nan, x), x.equals(_UNREADABLE)

    def body(self, model: Model, design: Sequence[Value]) -> Value:
        patients = self._node("Shape", next(iter(self._inputs)))
        columns = (self._reshaped(self._node("Expand", each.text, patients), -1, 1) for each in design)
        block = self._node("Concat", *columns, axis=1)
        if isinstance(model.body, Trees):
            block = self._trees(model.body, block)
        elif model.manifest.kind == "onnx":
            block = self._graph(model, block)
        for depth, (weight, bias) in enumerate(model.layers):
            block = self._node("Max", block, 0.0) if depth else block
            block = self._node("Add", self._node("MatMul", block, weight), bias)
        return Value(self, self._reshaped(block, -1))

    def _trees(self, trees: Trees, block: str) -> str:
        """Every tree is walked a level at a time. The standard operator for trees gives only float32."""
        if trees.float32:
            block = self._node("Cast", self._node("Cast", block, to=TensorProto.FLOAT), to=TensorProto.DOUBLE)
        roots, *arrays, leaves, depth = trees.walk()
        column, left, cut, missing_right = map(self._tensor, arrays)
        one_column = self._node("Gather", block, np.zeros(1, np.int64), axis=1)
        nodes = self._node("Expand", roots[None], self._node("Shape", one_column))
        for _ in range(depth):
            x = self._node("GatherElements", block, self._node("Gather", column, nodes), axis=1)
            gap = self._node("And", self._node("IsNaN", x), self._node("Gather", missing_right, nodes))
            right = self._node("Or", self._node("Greater", x, self._node("Gather", cut, nodes)), gap)
            step = self._node("Cast", right, to=TensorProto.INT64)
            nodes = self._node("Add", self._node("Gather", left, nodes), step)
        # A running sum keeps the order of the trees, on which a sum in float32 depends.
        sums = self._node("CumSum", self._node("Gather", leaves, nodes), np.int64(1))
        return self._node("Cast", self._node("Gather", sums, np.int64(-1), axis=1), to=TensorProto.DOUBLE)

    def _graph(self, model: Model, block: str) -> str:
        """An imported graph takes one patient, so it is run on each in turn."""
        inner = compose.add_prefix(onnx.load_from_string(model.weights["graph"].tobytes()), "sitefit_body_")
        self._opsets |= {each.domain: each.version for each in inner.opset_import if each.version > 1}
        patients = self._reshaped(block, -1, 1, model.design.width)
        return self._node("Scan", patients, body=inner.graph, num_scan_inputs=1)

    def finished(self, output: Value, name: str, about: Sequence[str]) -> bytes:
        self._nodes.append(helper.make_node("Identity", [output.text], [name]))
        inputs, outputs = (
            [helper.make_tensor_value_info(each, kind, ["patients"]) for each, kind in ends.items()]
            for ends in (self._inputs, {name: TensorProto.DOUBLE})
        )
        model = helper.make_model_gen_version(
            helper.make_graph(self._nodes, "model", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid(*pair) for pair in self._opsets.items()],
            producer_name="sitefit",
            doc_string="\n".join(about),
        )
        return bytes(model.SerializeToString())

    def _node(self, kind: str, *inputs: Any, **settings: Any) -> str:
        names = [each if isinstance(each, str) else self._tensor(each) for each in inputs]
        self._nodes.append(helper.make_node(kind, names, [name := next(self._names)], **settings))
        return name

    def _tensor(self, values: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(values), name := next(self._names)))
        return name

    def _reshaped(self, tensor: str, *shape: int) -> str:
        return self._node("Reshape", tensor, np.array(shape, np.int64))


def to_onnx(model: Model, about: Sequence[str]) -> bytes:
    writer = GraphWriter()
    return writer.finished(written(model, writer), model.output, about)


def run_onnx(content: bytes, cells: Mapping[str, Sequence[Cell | None]]) -> list[float]:
    session = session_of(content)
    inputs = {
        each.name: np.array(["" if cell is None else str(cell) for cell in cells[each.name]], object)
        if each.type == "tensor(string)"
        else np.array(cells[each.name], np.float64)
        for each in session.get_inputs()
    }
    return list(session.run(None, inputs)[0])
