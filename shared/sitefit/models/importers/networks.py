"""Logistic regressions and ReLU networks, from scikit-learn and torch."""

from typing import Any

import numpy as np

from sitefit.models.arrays import Floats, Layer
from sitefit.models.importers.translation import Untranslatable, is_a


def from_logistic(estimator: Any) -> list[Layer]:
    if getattr(estimator, "link", "logit") != "logit" or getattr(estimator, "loss", "log_loss") != "log_loss":
        raise Untranslatable
    return [(estimator.coef_.T, np.reshape(estimator.intercept_, 1))]


def from_mlp(estimator: Any) -> list[Layer]:
    if estimator.activation != "relu":
        raise Untranslatable
    return list(zip(estimator.coefs_, estimator.intercepts_, strict=True))


def from_torch(network: Any) -> list[Layer]:
    """A chain of Linear, BatchNorm1d and ReLU that ends in one or two linear units."""
    layers: list[Layer] = []
    linear_so_far = False
    for module in _modules(network.layers()):
        if is_a(module, "Linear", "BatchNorm1d"):
            weight, bias = _affine(module)
            if linear_so_far:
                earlier_weight, earlier_bias = layers.pop()
                weight, bias = earlier_weight @ weight, earlier_bias @ weight + bias
            layers.append((weight, bias))
            linear_so_far = True
        elif is_a(module, "ReLU") and linear_so_far:
            linear_so_far = False
        else:
            raise Untranslatable
    if not linear_so_far or layers[-1][1].size > 2:
        raise Untranslatable
    weight, bias = layers[-1]
    if bias.size == 2:
        layers[-1] = (np.diff(weight), np.diff(bias))
    return layers


def _flattened(module: Any) -> list[Any]:
    if is_a(module, "Sequential"):
        return [inner for each in module for inner in _flattened(each)]
    return [] if is_a(module, "Dropout", "Identity", "Flatten") else [module]


def _modules(network: Any) -> list[Any]:
    modules = _flattened(network)
    return modules[:-1] if modules and is_a(modules[-1], "Sigmoid", "Softmax", "LogSoftmax") else modules


def _affine(module: Any) -> Layer:
    if is_a(module, "Linear"):
        bias = np.zeros(module.out_features) if module.bias is None else _array(module.bias)
        return _array(module.weight).T, bias
    if module.running_var is None:
        raise Untranslatable  # it depends on its batch
    gain, shift = (_array(module.weight), _array(module.bias)) if module.affine else (1.0, 0.0)
    slope = gain / np.sqrt(_array(module.running_var) + module.eps)
    return np.diag(slope), shift - slope * _array(module.running_mean)


def _array(tensor: Any) -> Floats:
    return tensor.detach().cpu().double().numpy()
