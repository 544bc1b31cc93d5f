"""What a command spares itself while its libraries load."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_SETTINGS = {
    # OpenBLAS's threads wait for work by spinning, for 2 to this power of cycles. By default that is a tenth
    # of a second from the moment that NumPy loads.
    "OPENBLAS_THREAD_TIMEOUT": "20",
    # It would search every installed package for them.
    "PYDANTIC_DISABLE_PLUGINS": "__all__",
}


def prepare_libraries() -> None:
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)


@contextmanager
def loading() -> Iterator[None]:
    """For a block of imports. What they make lives for good, so it is never searched for garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
