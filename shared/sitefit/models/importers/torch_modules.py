"""torch modules: what their outputs mean, their layers if they are a plain chain, and their export."""

import copy
import logging
import warnings
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn

from sitefit.errors import BadInput
from sitefit.models.arrays import Floats
from sitefit.models.importers.outputs import are_risks, event_risks
from sitefit.models.importers.translation import Untranslatable

_AS_LAYERS: dict[str, nn.Module] = {
    "relu": nn.ReLU(),
    "sigmoid": nn.Sigmoid(),
    "softmax": nn.Softmax(1),
    "log_softmax": nn.LogSoftmax(1),
} | dict.fromkeys(("dropout", "squeeze", "flatten", "view", "reshape", "float"), nn.Identity())
_RESHAPES = ("Squeeze", "View", "Select", "Slice", "Reshape", "UnsafeView")


class TorchClassifier:
    """A copy of a module, so that the author's keeps its mode. It takes one matrix, with a row a patient."""

    def __init__(self, module: nn.Module) -> None:
        self.name = type(module).__name__
        self._module = copy.deepcopy(module).cpu().eval().requires_grad_()
        self._dtype = next((each.dtype for each in module.parameters()), torch.float32)
        self.is_float32 = self._dtype == torch.float32
        self.gives_risks: bool | None = None

    def predict_proba(self, inputs: Floats) -> Floats:
        """The first call, on the author's rows, settles whether the outputs are risks or logits."""
        outputs = self._module(torch.tensor(inputs, dtype=self._dtype))
        if not isinstance(outputs, torch.Tensor) or outputs.numel() not in (len(inputs), 2 * len(inputs)):
            raise ValueError("forward() must return one tensor, with one or two numbers for each patient")
        numbers = outputs.detach().double().numpy().reshape(len(inputs), -1)
        if self.gives_risks is None:
            self.gives_risks = not _ends_linear(outputs) and are_risks(numbers)
        risks = event_risks(numbers, self.gives_risks)
        return np.column_stack([1 - risks, risks])

    def layers(self) -> nn.Sequential:
        """Its forward() as a chain of layers, if that is all that it does."""
        try:
            traced = torch.fx.symbolic_trace(nn.Sequential(self._module))
        except Exception:  # Tracing runs the author's code.
            raise Untranslatable from None
        layers, nodes = [], list(traced.graph.nodes)
        for previous, node in pairwise(nodes):
            if node.all_input_nodes != [previous]:
                raise Untranslatable
            if node.op == "call_module":
                layers.append(traced.get_submodule(node.target))
            elif (layer := _AS_LAYERS.get(getattr(node.target, "__name__", node.target))) is not None:
                layers.append(layer)
            elif node.op != "output":
                raise Untranslatable
        return nn.Sequential(*layers)

    def exported(self, patient: Floats, opset: int) -> Any:
        """Its ONNX graph for one patient, by torch's own exporter."""
        log = logging.getLogger("torch")
        level = log.level
        log.setLevel(logging.CRITICAL)
        try:
            with warnings.catch_warnings(action="ignore"):
                example = (torch.tensor(patient[None], dtype=self._dtype),)
                program = torch.onnx.export(
                    self._module, example, opset_version=opset, dynamo=True, verbose=False
                )
        except ImportError:
            raise
        except Exception as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise BadInput(
                f"Cannot import the torch module {self.name}, because torch cannot export it: {cause}\n"
                "Its forward() must not branch or loop on a patient's values. Use torch.where."
            ) from error
        finally:
            log.setLevel(level)
        assert program is not None
        return program.model_proto


def _ends_linear(outputs: torch.Tensor) -> bool:
    step = outputs.grad_fn
    while step and step.name().startswith(_RESHAPES):
        step = step.next_functions[0][0]
    return step is not None and step.name().startswith(("Addmm", "Mm"))
