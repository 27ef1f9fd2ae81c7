import os

import pytest

from package_index import Index
from recarena.execution import virtualenvs
from recarena.execution.environments import EnvironmentSpec, resolve_environment
from recarena_adapters import Build


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Serve an empty index, and hide every setting and cache of the real pip and uv."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "SSL_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("RECARENA_CACHE", "UV_CACHE_DIR", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.chdir(tmp_path)
    with Index(tmp_path / "index") as index:
        monkeypatch.setenv("PIP_INDEX_URL", index.url)
        monkeypatch.setattr(virtualenvs, "TORCH_CPU_INDEX", f"{index.url}/cpu-builds")
        yield index


@pytest.fixture
def install(index):
    """A function that builds an environment with only the given requirements."""

    def install(*requirements, versions=None, build=None, gpu=False):
        spec = EnvironmentSpec(requirements, build or Build(), True, gpu)
        return resolve_environment(spec, versions or {})

    return install
