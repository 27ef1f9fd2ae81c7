"""Which environment a model gets. All requests go to the loopback interface."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from package_index import write_source_archive, write_wheel
from recarena import ModelFailure
from recarena._utils import installer
from recarena.execution import machine
from recarena.execution.interpreters import iter_interpreters
from recarena_adapters import Build

pytestmark = pytest.mark.slow

RUNNING_VERSION = "{}.{}".format(*sys.version_info)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux builds bring CUDA")


def run_python(environment, code):
    return subprocess.check_output([environment.python, "-c", code], text=True).strip()


@pytest.fixture
def set_cpu(monkeypatch):
    """Simulate a machine with the instruction set `cpu` that shares this machine's cache."""

    def set_cpu(cpu):
        monkeypatch.setenv("BUILT_FOR", cpu)
        monkeypatch.setattr(machine, "instruction_set", lambda: cpu, raising=False)

    return set_cpu


def test_source_package_is_built_once_per_cpu(install, index, set_cpu):
    write_source_archive(index.directory / "compiled", "compiled")
    environments = []
    for cpu in ("avx512", "avx2", "avx512", "avx2"):
        set_cpu(cpu)
        index.requests.clear()
        environments.append(install("compiled"))
        assert run_python(environments[-1], "import compiled; print(compiled.VALUE)") == cpu
        assert bool(index.requests) == (len(environments) <= 2)
    assert environments[:2] == environments[2:]


def test_wheel_environment_is_shared_between_cpus(install, index, set_cpu):
    index.add_wheel("demo")
    set_cpu("avx512")
    first = install("demo")
    set_cpu("avx2")
    assert install("demo") == first


def test_build_without_recorded_cpu_is_not_reused(install, index, set_cpu):
    write_source_archive(index.directory / "compiled", "compiled")
    set_cpu("avx512")
    Path(install("compiled").python).parent.with_name("recarena-conditions.json").unlink()
    set_cpu("avx2")
    assert run_python(install("compiled"), "import compiled; print(compiled.VALUE)") == "avx2"


@pytest.fixture
def other_python(monkeypatch):
    """A second version of Python, from PATH or pyenv."""
    directories = [os.environ["PATH"], *map(str, Path.home().glob(".pyenv/versions/3.1[1-9]*/bin"))]
    monkeypatch.setenv("PATH", os.pathsep.join(directories))
    _, *others = iter_interpreters()
    return others[0] if others else pytest.skip("only one version of Python is installed")


@pytest.mark.parametrize("fault", ["no wheel", "does not compile"])
def test_fallback_python_evaluates_its_own_markers(other_python, install, index, fault):
    if fault == "no wheel":
        index.add_wheel("demo", tag=f"cp{other_python.minor_version.replace('.', '')}")
    else:
        write_source_archive(index.directory / "demo", "demo", fails_on=RUNNING_VERSION)
    for version in ("1.0", "2.0", "3.0"):
        index.add_wheel("helper", version)
    lines = ("demo", "helper==1.0", f"helper==2.0; python_version != '{RUNNING_VERSION}'")
    environment = install(*lines)
    actual_version = run_python(environment, "import platform; print(platform.python_version())")
    assert actual_version == other_python.version != platform.python_version()
    assert environment.version.startswith(f"Python {actual_version} on ")
    assert environment.packages == {"demo": "1.0", "helper": "2.0"}
    index.requests.clear()
    assert install(*lines) == environment
    assert not index.requests
    assert install(*lines[:2], lines[2].replace("2.0", "3.0")).packages["helper"] == "3.0"


def test_recorded_python_is_used_if_installed(other_python, install, index):
    index.add_wheel("demo")
    default = install("demo")
    versions = {"demo": "1.0", "python": other_python.minor_version}
    recorded = install("demo", versions=versions)
    assert (
        run_python(recorded, "import platform; print(platform.python_version())")
        == other_python.version
    )
    assert install("demo", versions=versions) == recorded
    for python in (RUNNING_VERSION, "3.99"):
        assert install("demo", versions=versions | {"python": python}) == default


def test_environment_is_rebuilt_after_python_is_removed(other_python, install, index):
    index.add_wheel("demo", tag=f"cp{other_python.minor_version.replace('.', '')}")
    Path(install("demo").python).unlink()
    assert run_python(install("demo"), "import demo; print('works')") == "works"


def test_pandas_is_never_compiled(install, index, monkeypatch):
    monkeypatch.setenv("PATH", "")  # so that no other Python is tried
    index.add_wheel("demo", requires=["pandas<3"])
    write_source_archive(index.directory / "pandas", "pandas")
    with pytest.raises(
        ModelFailure,
        match=r"unavailable: .*pandas.* has no usable wheels.*another version of Python",
    ):
        install("demo")


def test_excluded_dependency_is_not_installed(install, index):
    index.add_wheel("demo", requires=["missing"])
    assert install("demo", build=Build(excludes=("missing",))).packages == {"demo": "1.0"}


def test_changed_build_variables_give_a_new_build(install, index):
    write_source_archive(index.directory / "compiled", "compiled")
    for value in ("first", "second"):
        environment = install("compiled", build=Build(variables=(("BUILT_FOR", value),)))
        assert run_python(environment, "import compiled; print(compiled.VALUE)") == value


def test_uninstallable_requirement_is_unavailable(install, index, tmp_path):
    index.add_wheel("demo", tag="cp27")
    reason = (
        rf"unavailable: could not install demo for Python {RUNNING_VERSION}.*: Because .*no wheels"
    )
    with pytest.raises(ModelFailure, match=reason):
        install("demo")
    assert not list(tmp_path.glob("RECARENA_CACHE/environments/*/"))


@pytest.fixture
def cpu_builds(index, monkeypatch):
    """Treat the index as the public one, and serve both the CUDA and CPU builds of PyTorch."""
    monkeypatch.setattr(installer, "PUBLIC_HOSTS", ("127.0.0.1",), raising=False)
    directory = index.directory / "cpu-builds"
    index.add_wheel("cuda")
    index.add_wheel("torch", "2.13.0", requires=["cuda"])
    index.add_wheel("torchvision", requires=["torch"])
    write_wheel(directory / "torch", "torch", "2.13.0+cpu")
    write_wheel(directory / "torchvision", "torchvision", "1.0+cpu", requires=["torch"])
    return directory


CUDA_BUILD = {"cuda": "1.0", "torch": "2.13.0"}


@linux_only
def test_pytorch_defaults_to_cpu_build(install, index, cpu_builds):
    assert install("torch==2.13.0").packages == {"torch": "2.13.0+cpu"}
    index.add_wheel("demo", requires=["torchvision"])
    expected = {"demo": "1.0", "torch": "2.13.0+cpu", "torchvision": "1.0+cpu"}
    assert install("demo").packages == expected


@linux_only
@pytest.mark.parametrize("fault", ["no page", "no such version", "damaged wheel"])
def test_pytorch_falls_back_to_public_build(install, cpu_builds, fault):
    (path,) = (cpu_builds / "torch").iterdir()
    if fault == "damaged wheel":
        path.write_text("a sign-in page")
    else:
        path.unlink()
    if fault == "no page":
        path.parent.rmdir()
    assert install("torch==2.13.0").packages == CUDA_BUILD


@pytest.mark.parametrize(
    "variable", ["PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_INDEX", None]
)
def test_custom_sources_disable_pytorch_index(install, index, cpu_builds, monkeypatch, variable):
    if variable:
        monkeypatch.setenv(variable, f"{index.url}/cuda/")
    else:
        monkeypatch.setattr(installer, "PUBLIC_HOSTS", ())
    if variable == "UV_INDEX":
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    assert install("torch").packages == CUDA_BUILD
    assert not any("cpu-builds" in request for request in index.requests)


def test_pytorch_index_is_not_queried_for_other_packages(install, index, cpu_builds):
    assert install("cuda").packages == {"cuda": "1.0"}
    assert not any("cpu-builds" in request for request in index.requests)


@linux_only
@pytest.mark.parametrize("recorded", [CUDA_BUILD, {"torch": "2.13.0+cpu"}])
def test_recorded_pytorch_build_is_reinstalled(install, cpu_builds, monkeypatch, recorded):
    with monkeypatch.context() as patch:
        if recorded != CUDA_BUILD:
            patch.setattr(installer, "PUBLIC_HOSTS", ())
        assert install("torch==2.13.0").packages != recorded
    assert install("torch==2.13.0", versions=recorded).packages == recorded


@pytest.fixture
def backends(index, monkeypatch):
    """Record each call's UV_TORCH_BACKEND."""
    real_uv, backends = installer.run_uv, []

    def uv_without_backend(*arguments, variables=None):
        """Keep uv from contacting the backend's real index."""
        variables = dict(variables or os.environ)
        backends.append(variables.pop("UV_TORCH_BACKEND", None))
        return real_uv(*arguments, variables=variables)

    monkeypatch.setattr(installer, "run_uv", uv_without_backend)
    monkeypatch.setenv("https_proxy", index.url)  # any other request stays on loopback
    return backends


@linux_only
def test_torch_backend_variable_overrides_cached_default(
    install, cpu_builds, backends, monkeypatch
):
    default = install("torch")
    monkeypatch.setenv("UV_TORCH_BACKEND", "cpu")
    assert install("torch") == default
    monkeypatch.setenv("UV_TORCH_BACKEND", "cu128")
    assert install("torch").packages == CUDA_BUILD
    assert backends[-1] == "cu128"


def test_gpu_model_does_not_reuse_a_build_for_the_cpu_backend(
    install, cpu_builds, backends, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setenv("UV_TORCH_BACKEND", "cpu")
        cpu_environment = install("torch", gpu=True)
    assert install("torch", gpu=True).python != cpu_environment.python


def test_gpu_model_does_not_use_the_running_pythons_cpu_build(install, cpu_builds, monkeypatch):
    (cpu_wheel,) = (cpu_builds / "torch").iterdir()
    monkeypatch.syspath_prepend(cpu_wheel)
    assert install("torch==2.13.0").python == sys.executable
    assert install("torch==2.13.0", gpu=True).packages == CUDA_BUILD
