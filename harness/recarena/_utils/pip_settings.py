"""pip's settings, translated for uv, which does not read them."""

import ast
import math
import os
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit

DEFAULT_INDEX = "https://pypi.org/simple"
SECTIONS = ("global", "install", ":env:")  # each overrides those before it
# If the user enabled these, `pip config list` would print nothing, or only one file's settings.
PIP_CONFIG_OVERRIDES = {"PIP_QUIET": "0", "PIP_USER": "0"}


class Source(NamedTuple):
    """A package index or find-links location, with the pip option that names it."""

    option: str
    url: str

    @property
    def address(self) -> str:
        """Return the host and path, as uv prints them: without credentials."""
        parsed = urlsplit(self.url)
        port = "" if parsed.port in (None, 80, 443) else f":{parsed.port}"
        return f"{parsed.hostname or ''}{port}{unquote(parsed.path)}".rstrip("/")


@dataclass
class PipSettings:
    sources: list[Source] = field(default_factory=list)
    connection_variables: dict[str, str] = field(default_factory=dict)  # the environment for uv

    @classmethod
    def from_pip(cls) -> Self:
        """Read the settings of `pip install`. Raises CalledProcessError if `pip config` fails."""
        options = _read_pip_options()
        no_index = options.get("no-index", "").lower() in ("1", "true", "yes", "on", "y", "t")
        names = ["find-links"] if no_index else ["index-url", "extra-index-url", "find-links"]
        options.setdefault("index-url", DEFAULT_INDEX)
        sources = [
            Source(name, _to_url(location))
            for name in names
            for location in options.get(name, "").split()
        ]
        return cls(sources, _translate_connection_options(options))


def _read_pip_options() -> dict[str, str]:
    output = subprocess.run(
        [sys.executable, "-Pm", "pip", "config", "list"],
        env=os.environ | PIP_CONFIG_OVERRIDES,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    options = {}
    for section in SECTIONS:
        for name, value in re.findall(rf"^{section}\.([\w-]+)=(.*)$", output, re.MULTILINE):
            text = ast.literal_eval(value).strip()
            if text:
                options[name.removeprefix("default-")] = text  # `default-timeout` means `timeout`
    return options


def _translate_connection_options(options: dict[str, str]) -> dict[str, str]:
    """Convert pip's TLS, proxy, retry and keyring `options` to environment variables for uv."""
    translations: dict[str, tuple[str, Callable[[str], object]]] = {
        "cert": ("SSL_CERT_FILE", _resolve_path),
        "client-cert": ("SSL_CLIENT_CERT", _resolve_path),
        "proxy": ("all_proxy", str),  # the proxy variable that every other one overrides
        "trusted-host": ("UV_INSECURE_HOST", lambda hosts: " ".join(hosts.split())),
        "timeout": ("UV_HTTP_TIMEOUT", lambda seconds: math.ceil(float(seconds))),
        "retries": ("UV_HTTP_RETRIES", str),
        "keyring-provider": (
            "UV_KEYRING_PROVIDER",
            lambda provider: "disabled" if provider in ("auto", "disabled") else "subprocess",
        ),
    }
    return {
        variable: str(translate(options[name]))
        for name, (variable, translate) in translations.items()
        if name in options
    }


def _to_url(location: str) -> str:
    return location if "://" in location else _resolve_path(location.removeprefix("file:")).as_uri()


def _resolve_path(path: str) -> Path:
    return Path(path).expanduser().resolve()
