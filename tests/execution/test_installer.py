"""The installer follows pip's settings. All requests go to the loopback interface."""

import os
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

from package_index import Index, reserve_refusing_url, write_wheel
from recarena import ModelFailure
from recarena._utils import installer
from recarena._utils.installer import InstallError

pytestmark = pytest.mark.slow

BUILD_LOG = """error: Failed to build `xlearn==0.40a1`
  cause: The build backend returned an error
    Traceback (most recent call last):
    Exception: Please install CMake first
    score.cc:9:10: fatal error: pmmintrin.h: No such file or directory
  hint: This usually indicates a problem with the package or the build environment."""


def test_cause_names_missing_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "no C++ compiler and no make" in InstallError(BUILD_LOG).cause


def test_cause_prefers_compiler_error_to_build_script_error(monkeypatch):
    monkeypatch.setattr(installer, "BUILD_TOOLS", {})
    assert InstallError(BUILD_LOG).cause.endswith("pmmintrin.h: No such file or directory")


def test_cause_joins_multiline_version_list():
    log = """error: No solution found when resolving dependencies
  cause: Because all of:
             pandas==2.2.3
             pandas==2.3.3
          have no wheels with a matching Python ABI tag."""
    assert InstallError(log).cause == (
        "Because all of: pandas==2.2.3, pandas==2.3.3 have no wheels with a matching Python ABI tag"
    )


@pytest.fixture
def refusing_url():
    with reserve_refusing_url() as url:
        yield url


@pytest.fixture
def write_pip_config(index, tmp_path, monkeypatch):
    def write(text):
        (tmp_path / "pip.conf").write_text(f"[global]\n{text}")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))

    return write


def test_pip_config_install_section_overrides_global(
    install, index, write_pip_config, refusing_url, monkeypatch
):
    index.add_wheel("demo")
    write_pip_config(
        f"index-url = {refusing_url}\nquiet = 1\nuser = true\n[install]\nindex_url = {index.url}"
    )
    monkeypatch.delenv("PIP_INDEX_URL")
    assert install("demo").packages == {"demo": "1.0"}


def test_no_index_uses_only_find_links(install, index, write_pip_config, tmp_path):
    index.add_wheel("demo", "2.0")
    write_wheel(tmp_path / "wheels", "demo")
    write_pip_config(f"no-index = yes\nfind-links = {tmp_path / 'wheels'}")
    assert install("demo").packages == {"demo": "1.0"}
    assert not index.requests


@pytest.mark.parametrize("links", ["a,b", "./a,b", "~/a,b", "missing a,b"])
def test_find_links_may_be_relative_or_missing(install, tmp_path, monkeypatch, links):
    write_wheel(tmp_path / "a,b", "demo")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PIP_FIND_LINKS", links)
    assert install("demo").packages == {"demo": "1.0"}


@pytest.mark.parametrize("option", ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"])
def test_unreachable_source_is_skipped(install, index, refusing_url, monkeypatch, capsys, option):
    index.add_wheel("demo")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{index.url}/empty {index.url}")
    monkeypatch.setenv(option, refusing_url.replace("//", "//me:secret@") + "/simple/")
    assert install("demo").packages == {"demo": "1.0"}
    stderr = capsys.readouterr().err
    assert f"Skipping {refusing_url.removeprefix('http://')}/simple: Connection refused" in stderr
    assert "secret" not in stderr


def test_unreachable_index_is_reported_if_package_is_not_found(
    install, index, refusing_url, monkeypatch
):
    monkeypatch.setenv("PIP_INDEX_URL", refusing_url)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index.url)
    with pytest.raises(ModelFailure, match="Connection refused"):
        install("demo")


def test_highest_version_across_indexes_is_installed(install, index, monkeypatch):
    index.add_wheel("demo", "2.0")
    write_wheel(index.directory / "extra/demo", "demo")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{index.url}/extra")
    assert install("demo").packages == {"demo": "2.0"}


def test_pip_proxy_is_used(install, index, write_pip_config, refusing_url, monkeypatch):
    index.add_wheel("demo")
    write_pip_config(f"proxy = {index.url}")
    monkeypatch.setenv("PIP_INDEX_URL", refusing_url)
    assert install("demo").packages == {"demo": "1.0"}


def test_proxy_variable_overrides_pip_proxy(
    install, index, write_pip_config, refusing_url, monkeypatch
):
    index.add_wheel("demo")
    write_pip_config(f"proxy = {refusing_url}")
    monkeypatch.setenv("PIP_INDEX_URL", refusing_url)
    monkeypatch.setenv("http_proxy", index.url)
    assert install("demo").packages == {"demo": "1.0"}


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_pip_certificates_are_used(install, index, write_pip_config, monkeypatch):
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    )
    subprocess.run(command.split(), check=True)
    Path("both.pem").write_text(Path("key.pem").read_text() + Path("cert.pem").read_text())
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="cert.pem")
    tls.load_cert_chain("both.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    index.add_wheel("demo")
    write_pip_config("cert = cert.pem\nclient-cert = both.pem")
    monkeypatch.setenv("PIP_CERT", "cert.pem")
    with Index(index.directory, tls) as tls_index:
        monkeypatch.setenv("PIP_INDEX_URL", tls_index.url)
        assert install("demo").packages == {"demo": "1.0"}


@pytest.mark.parametrize(
    "settings",
    [
        '[[index]]\nurl = "{url}"\ndefault = true',
        '[pip]\nindex-url = "{url}"',
        'no-index = true\nfind-links = ["{url}/demo/"]',
        None,
    ],
)
def test_uv_index_overrides_pip_settings(install, index, monkeypatch, settings):
    index.add_wheel("demo", "2.0")
    write_wheel(index.directory / "own/demo", "demo")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{index.url}/demo/")
    if settings:
        path = Path(os.environ["XDG_CONFIG_HOME"], "uv/uv.toml")
        path.parent.mkdir(parents=True)
        path.write_text(settings.format(url=f"{index.url}/own"))
    else:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"{index.url}/own")
    assert install("demo").packages == {"demo": "1.0"}


def test_invalid_pip_config_is_reported(install, write_pip_config):
    write_pip_config("not a setting")
    with pytest.raises(ModelFailure, match="pip's settings cannot be read") as raised:
        install("demo")
    assert "pip.conf" in raised.value.log
