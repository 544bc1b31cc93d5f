"""The body of an ONNX model. It is checked without being run, so a coordinator needs no runtime."""

from functools import cached_property
from threading import Lock
from typing import Any, ClassVar

import numpy as np
from cachetools import LRUCache, cached
from onnx import TensorProto

from sitefit.domain.codes import Code
from sitefit.domain.method import Ability
from sitefit.domain.schema import digest_of
from sitefit.errors import BadInput
from sitefit.installing import how_to_install
from sitefit.models.arrays import Floats, Weights
from sitefit.models.graph.limits import checked_cost, parameters
from sitefit.models.graph.operators import checked_copy
from sitefit.models.graph.parsing import parsed
from sitefit.models.graph.shapes import values_in


class Graph:
    """A graph from one patient's `inputs` columns to one number. Other `content` raises ValueError.

    Only the checked copy is ever handed to the runtime.
    """

    lacks: ClassVar[dict[Ability, str]] = {
        "train": "An ONNX graph is run as it is, so its weights are not tuned.",
        "rescale": "An ONNX graph holds its own scaling.",
    }

    def __init__(self, content: bytes, inputs: int) -> None:
        model = checked_copy(parsed(content))
        values = values_in(model, patients=1)
        ends = [values[each.name] for each in (*model.graph.input, *model.graph.output)]
        wanted = [(TensorProto.DOUBLE, (1, inputs)), (TensorProto.DOUBLE, (1, 1))]
        if len(model.graph.input) != 1 or [(each.kind, each.shape) for each in ends] != wanted:
            raise ValueError("its graph does not take one patient's terms and give one number")
        self.cost, self.parameters = checked_cost(model, values), parameters(model)
        self._input, self._content = model.graph.input[0].name, model.SerializeToString()

    def __call__(self, block: Floats) -> Floats:
        session, name = self._session, self._input
        patients = np.ascontiguousarray(block.T)[:, None]
        try:
            # One at a time: no patient can then meet another, and the order of a sum is always the same.
            results = np.array([session.run(None, {name: patient})[0].item() for patient in patients])
        except Exception as error:  # The runtime's errors share no base.
            raise _no_risk() from error
        if np.isnan(results).any():
            raise _no_risk()
        return results

    @cached_property
    def _session(self) -> Any:
        return session_of(self._content)


# Each adaptation of a model is a new model with the same graph.
@cached(LRUCache(8), key=lambda content, inputs: (digest_of(content), inputs), lock=Lock())
def _checked(content: bytes, inputs: int) -> Graph:
    return Graph(content, inputs)


def graph_of(weights: Weights, inputs: int) -> Graph:
    if weights.keys() != {"graph"} or weights["graph"].dtype != np.uint8:
        raise ValueError("it has weights other than one ONNX graph")
    return _checked(weights["graph"].tobytes(), inputs)


def session_of(content: bytes) -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise BadInput(
            f"Running an ONNX model needs onnxruntime, which is not installed. {how_to_install('onnx')}",
            code=Code.NEEDS_ONNX,
        ) from None
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # What runs is then what was checked. The runtime's own log could quote a patient's value.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise BadInput(f"onnxruntime cannot load this graph: {error}", code=Code.BAD_MODEL) from error


def _no_risk() -> BadInput:
    return BadInput(
        "The model's graph gives no risk for some values. Check their units, and give its features "
        "`possible` limits.",
        code=Code.UNCLEAR_VALUES,
    )
