"""Saved models use stored names, so the Python names under `adapters/` are free to change."""

import ast
import dataclasses
import inspect
import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

from builtin_models import ADAPTERS
from recarena.models import registry
from recarena_adapters import Adapter, ItemItemAdapter, ModelError
from recarena_adapters._ranking.query import Query
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters._runtime.loading import PACKAGE_ROOT
from recarena_adapters._saving import migration, names, snapshot, state
from recarena_adapters.conformance.synthetic import SMALL, SyntheticData

FORMATS = Path(__file__).parents[1] / "formats"
USERS = np.arange(5)
# Prints the lists of each model that needs no library, and only decodes the others.
LOAD_STATES = """
import json, pathlib, sys
import numpy as np
from recarena_adapters._ranking.query import Query
from recarena_adapters._saving import snapshot

lists = {}
for path in sorted(pathlib.Path(sys.argv[1]).rglob("state.json")):
    scorer = snapshot.load(path.parent)
    if not scorer.adapter._scores_need_library:
        lists[str(path)] = scorer.recommend(Query(np.arange(5), 5)).items.tolist()
print(json.dumps({"package": snapshot.__file__, "lists": lists}))
"""


@pytest.fixture(scope="module")
def format_1_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format-1")
    for archive in FORMATS.glob("models-1*.xz"):
        with tarfile.open(archive) as files:
            files.extractall(directory / archive.name, filter="data")
    return directory


def fit_scorer(adapter):
    scorer = Scorer(adapter, SyntheticData.generate(SMALL).train_data())
    scorer.fit()
    return scorer


def edit_state(directory, change):
    content = json.loads((directory / "state.json").read_text())
    change(content)
    (directory / "state.json").write_text(json.dumps(content))


@pytest.mark.parametrize("tag", names.RECORDS)
def test_record_schema_lists_the_fields_of_its_class(tag):
    schema = names.RECORDS[tag]
    cls = names.import_object(schema.path)
    fields = getattr(cls, "_fields", None) or [field.name for field in dataclasses.fields(cls)]
    assert set(schema.fields.values()) == set(fields) - set(migration.DROPPED_FIELDS.get(tag, ()))


@pytest.mark.parametrize("name", ADAPTERS)
def test_declared_state_names_attributes_that_the_adapter_assigns(name):
    modules = {inspect.getmodule(base) for base in ADAPTERS[name].__mro__[:-1]}
    assigned = {
        node.attr
        for module in modules
        for node in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    }
    declared = names.collect_state_attributes(ADAPTERS[name])
    assert declared
    assert set(declared.values()) <= assigned


def test_state_file_holds_no_python_name(tmp_path):
    snapshot.save(fit_scorer(ADAPTERS["native.blend"]()), tmp_path)
    text = (tmp_path / "state.json").read_text()
    content = json.loads(text)
    assert (content["format"], content["adapter"]["model"]) == (2, "native.blend")
    assert not re.findall(r'"(_\w*|[A-Z][a-z]\w*|[\w.]+:\w+)"', text)


def test_item_based_factor_knn_is_saved_without_a_projection(tmp_path):
    scorer = fit_scorer(ADAPTERS["native.factor_knn"](user_based=False))
    assert snapshot.save(scorer, tmp_path) == "arrays"


def test_built_in_with_undeclared_state_is_an_error(tmp_path, monkeypatch):
    cls = ADAPTERS["native.random"]
    monkeypatch.setattr(cls, "_state_attributes", {})
    with pytest.raises(ModelError, match=r"declared state of native\.random"):
        snapshot.save(fit_scorer(cls()), tmp_path)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content.update(format=99), "format 99; upgrade"),
        (lambda content: content["adapter"].update(version=99), "state version 99"),
        (lambda content: content["adapter"].update(model="os:system"), "not a built-in model"),
    ],
    ids=["format", "state version", "model"],
)
def test_unknown_state_is_rejected(tmp_path, change, message):
    snapshot.save(fit_scorer(ADAPTERS["native.popular"]()), tmp_path)
    edit_state(tmp_path, change)
    with pytest.raises(ValueError, match=message):
        snapshot.load(tmp_path)


def test_parameter_may_be_named_version():
    class Versioned(Adapter):
        adapter_version = 3
        version: int = 7

    info = registry.from_class(Versioned)
    assert (info.adapter_version, info.defaults) == (3, {"version": 7})


def test_format_1_fixtures_cover_every_model_of_that_format(format_1_directory):
    saved = {path.parent.name for path in format_1_directory.glob("*/*/model.json")}
    assert migration.ADAPTERS.keys() - names.BASE_ADAPTERS.keys() <= saved


def test_format_1_states_gain_every_declared_key(format_1_directory):
    """A model of format 1 can be saved again, which reads each declared attribute."""
    for path in format_1_directory.rglob("state.json"):
        state.encode(snapshot.load(path.parent).adapter, [])


class Scaled(ItemItemAdapter):
    """Overrides `score`, so its state is both inherited and its own."""

    def similarities(self, train):
        self._scale = 2.0
        return train.matrix().T @ train.matrix()

    def score(self, users):
        return super().score(users) * float(self._scale)


def test_user_adapter_of_format_1_gets_its_inherited_state(format_1_directory, tmp_path):
    source = next(format_1_directory.glob("*/native.rp3beta/state-*"))
    directory = shutil.copytree(source, tmp_path / "state")

    def make_user_adapter(content):
        content["adapter"]["adapter"] = ""
        content["adapter"]["fields"]["_scale"] = 2.0

    edit_state(directory, make_user_adapter)
    expected = 2 * snapshot.load(source).recommend(Query(USERS, 5)).scores
    actual = snapshot.load(directory, Scaled).recommend(Query(USERS, 5)).scores
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def rename_internals(package):
    """Rename the private state attributes, the built-in classes and two record fields."""
    attributes = {
        attribute
        for cls in ADAPTERS.values()
        for attribute in names.collect_state_attributes(cls).values()
        if attribute.startswith("_")
    }
    paths = [schema.path for schema in names.RECORDS.values()]
    classes = {path.partition(":")[2] for path in paths}
    classes |= {cls.__name__ for name, cls in ADAPTERS.items() if not name.startswith("recbole.")}
    classes -= {cls.__name__ for name, cls in ADAPTERS.items() if name.startswith("recbole.")}
    fields = ("owners", "hidden_biases")
    pattern = re.compile(rf"\b({'|'.join([*attributes, *classes, *fields])})\b")
    for path in package.rglob("*.py"):
        if path.name != "migration.py":
            path.write_text(pattern.sub(r"\1Renamed", path.read_text()))
    with (package / "_saving/names.py").open("a") as file:  # a renamed field keeps its key
        file.write(
            "for schema in RECORDS.values():\n"
            "    for key in [*schema.fields]:\n"
            "        schema.fields[key.removesuffix('Renamed')] = schema.fields.pop(key)\n"
        )


@pytest.mark.slow
def test_saved_states_load_after_internals_are_renamed(format_1_directory, tmp_path):
    states = shutil.copytree(format_1_directory, tmp_path / "states")
    expected = {}
    for path in sorted(states.rglob("state.json")):
        scorer = snapshot.load(path.parent)
        if not scorer.adapter._scores_need_library:
            (format_2 := path.parent / "format-2").mkdir()
            snapshot.save(scorer, format_2)
            items = scorer.recommend(Query(USERS, 5)).items.tolist()
            expected |= {str(path): items, str(format_2 / "state.json"): items}
    package = shutil.copytree(PACKAGE_ROOT, tmp_path / PACKAGE_ROOT.name)
    rename_internals(package)
    output = subprocess.check_output([sys.executable, "-c", LOAD_STATES, states], cwd=tmp_path)
    result = json.loads(output)
    assert Path(result["package"]).is_relative_to(package)
    assert result["lists"] == expected
