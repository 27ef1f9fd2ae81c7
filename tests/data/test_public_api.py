"""What `help`, the signature, the flags and a notebook show."""

import doctest
import inspect

import pandas as pd
import pytest

import recarena
from recarena.cli.data_flags import FLAGS
from recarena.data.spec import DataSpec


@pytest.mark.parametrize("name", ["load", "Dataset"])
def test_docstring_examples_pass(name):
    examples = doctest.DocTestParser().get_doctest(
        inspect.getdoc(getattr(recarena, name)), {}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted > 0 == failed


OPTION_NAMES = set(DataSpec.model_fields) - {"path"}


def test_options_are_keywords_of_load():
    assert set(inspect.signature(recarena.load).parameters) == OPTION_NAMES | {"source", "misspelt"}


def test_options_are_in_docstring_of_load():
    assert all(f"\n{option} : " in recarena.load.__doc__ for option in OPTION_NAMES)


def test_options_are_flags():
    assert OPTION_NAMES - set(FLAGS) == {"columns"}


def test_html_repr_escapes_user_text(save):
    frame = pd.DataFrame({"user": ["<i>"] * 9, "item": range(9), "<script>": "x"})
    html = recarena.load(save(frame.to_csv(index=False), "<b>.csv"))._repr_html_()
    assert html.count("<td>&lt;i&gt;</td>") == 5
    assert "9 rows" in html
    assert not any(tag in html for tag in ("<i>", "<b>", "<script>"))
