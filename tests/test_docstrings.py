"""Every public name has an example, and every example runs."""

import doctest
import inspect

import pytest

import recarena
import recarena_adapters
from recarena.testing import check_adapter

PUBLIC_OBJECTS = [
    member
    for module in (recarena, recarena_adapters)
    for member in (getattr(module, name) for name in module.__all__)
    if inspect.isclass(member) or inspect.isfunction(member)
]


@pytest.mark.parametrize(
    "member", [*PUBLIC_OBJECTS, check_adapter], ids=lambda member: member.__name__
)
def test_docstring_examples_pass(project, member):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for examples in doctest.DocTestFinder().find(member):
        runner.run(examples)
    assert runner.tries
    assert not runner.failures
