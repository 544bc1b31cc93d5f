"""From a plan and a snapshot to exact results: everything that a site does before the gate."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
