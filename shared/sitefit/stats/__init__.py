"""Statistics for validating a prediction model: pure functions from arrays to estimates."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
