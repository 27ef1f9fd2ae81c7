"""Every environment of an adapter is requested with the adapter's own `Build`."""

import pytest

import recarena
from recarena.execution.environments import resolve_environment
from recarena.models import registry
from recarena.serving import saved
from recarena_adapters import Build
from recarena_adapters.native.stack.model import Stack

pytestmark = pytest.mark.slow

BUILD = Build(tools=("cmake",), variables=(("CFLAGS", "-O2"),))
ADAPTER_SOURCE = """
import numpy as np
from recarena_adapters import Adapter, Build

class Compiled(Adapter):
    requires = ("numpy>=2",)
    build = Build(tools=("cmake",), variables=(("CFLAGS", "-O2"),))

    def fit(self, train):
        self._scores = np.bincount(train.items) * 1.0

    def score(self, users):
        return np.tile(self._scores, (len(users), 1))
"""


@pytest.fixture
def requested_builds(monkeypatch):
    builds = []

    def record_build(spec, versions={}):  # noqa: B006
        builds.append(spec.build)
        return resolve_environment(spec, versions)

    for module in (registry, saved):
        monkeypatch.setattr(module, "resolve_environment", record_build)
    return builds


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("./compiled.py:Compiled", BUILD),
        pytest.param("native.stack", Stack.build, marks=pytest.mark.libraries),
    ],
)
def test_load_model_requests_adapter_build(project, requested_builds, name, expected):
    project.write_file("compiled.py", ADAPTER_SOURCE)
    params = {"trees": 5, "members": ["native.popular"]} if name == "native.stack" else {}
    with recarena.model(name, **params).fit(project.ratings) as model:
        model.save("model")
    requested_builds.clear()
    recarena.load_model("model", trust=True).close()
    assert requested_builds[-1] == expected != Build()


def test_adapter_import_with_requirements_requests_adapter_build(project, requested_builds):
    project.write_file("compiled.py", f"import missing_library\n{ADAPTER_SOURCE}")
    with pytest.raises(recarena.InputError, match="missing_library"):
        recarena.model("./compiled.py:Compiled")
    assert requested_builds[-1] == BUILD
