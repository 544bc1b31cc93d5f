import os

import pytest


def need(present, reason):
    """Skip a test whose outside part is absent. In CI nothing may be absent."""
    if present:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
