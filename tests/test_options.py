"""A command that passes its options on by name must not drop one whose name has changed at the other end."""

import ast
import inspect

import pytest

from sitefit.cli.samplesize import validation
from sitefit.stats import validation_size
from sitefit_agent.cli.develop import develop
from sitefit_agent.cli.metrics import metrics
from sitefit_agent.cli.tsne import tsne
from sitefit_agent.local import development, embedding
from sitefit_agent.local.risk_column import RiskColumn

PASSED_TO = {
    develop: [development.develop],
    metrics: [RiskColumn.read, RiskColumn.measure],
    tsne: [embedding.tsne],
    validation: [validation_size],
}


@pytest.mark.parametrize("command", PASSED_TO)
def test_every_option_is_read_or_passed_on(command):
    body = ast.parse(inspect.getsource(command)).body[0].body
    read = {node.id for line in body for node in ast.walk(line) if isinstance(node, ast.Name)}
    taken = {name for each in PASSED_TO[command] for name in inspect.signature(each).parameters}
    assert not inspect.signature(command).parameters.keys() - read - taken
