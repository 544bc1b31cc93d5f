"""The array types that models use."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Weights = Mapping[str, NDArray[Any]]

# (W, b) with W of shape (inputs, outputs): a layer gives x @ W + b.
Layer = tuple[Floats, Floats]
