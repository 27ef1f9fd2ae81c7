"""Tiny packages, and an index that serves them on the loopback interface."""

import io
import socket
import tarfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

# A build backend that simulates -march=native: its wheel records $BUILT_FOR.
BACKEND_TEMPLATE = """
import os, sys, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    assert "%d.%d" % sys.version_info[:2] != {fails_on!r}, "this Python is not supported"
    name = "{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as archive:
        archive.writestr("{name}.py", "VALUE = %r" % os.environ.get("BUILT_FOR"))
        archive.write("PKG-INFO", "{name}-1.0.dist-info/METADATA")
        archive.writestr("{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0")
        archive.writestr("{name}-1.0.dist-info/RECORD", "")
    return name
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'


def write_wheel(directory, name, version="1.0", *, value=None, tag="py3", requires=()):
    """Write a wheel whose module holds VALUE."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{name}-{version}-{tag}-none-any.whl"
    dist_info = f"{name}-{version}.dist-info"
    fields = _format_metadata(name, version) + "".join(
        f"Requires-Dist: {line}\n" for line in requires
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", f"VALUE = {value!r}")
        archive.writestr(f"{dist_info}/METADATA", fields)
        archive.writestr(f"{dist_info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr(f"{dist_info}/RECORD", "")
    return path


def write_source_archive(directory, name, fails_on=None):
    """Write a source archive whose module's VALUE is $BUILT_FOR at the time of the build."""
    directory.mkdir(parents=True, exist_ok=True)
    backend = BACKEND_TEMPLATE.format(name=name, fails_on=fails_on)
    files = {
        "backend.py": backend,
        "pyproject.toml": PYPROJECT,
        "PKG-INFO": _format_metadata(name, "1.0"),
    }
    with tarfile.open(directory / f"{name}-1.0.tar.gz", "w:gz") as archive:
        for file, text in files.items():
            entry = tarfile.TarInfo(f"{name}-1.0/{file}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))


def _format_metadata(name, version):
    return f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n"


@contextmanager
def reserve_refusing_url():
    """Yield the URL of a loopback port that is bound, but refuses connections."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound_socket.getsockname()[1]}"


class Index:
    """Serves a directory that has a subdirectory for each package. It also acts as a proxy."""

    def __init__(self, directory, tls=None):
        self.directory = directory
        self.requests = requests = []

        class Handler(SimpleHTTPRequestHandler):
            def __init__(self, *arguments):
                super().__init__(*arguments, directory=directory)

            def translate_path(self, path):
                requests.append(path)
                return super().translate_path(urlsplit(path).path)

            def handle(self):
                with suppress(ConnectionError):  # a client that does not speak HTTP disconnects
                    super().handle()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"

    def add_wheel(self, name, version="1.0", **options):
        return write_wheel(self.directory / name, name, version, **options)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
