"""Read the user's pip and conda settings: mirrors, proxies and certificates."""

import configparser
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

import yaml

from harness.errors import InputError

CHANNEL = "conda-forge"


@dataclass(frozen=True)
class Source:
    """Where to download from, and how. `urls` is empty if the default index applies."""

    urls: tuple[str, ...] = ()
    extra_urls: tuple[str, ...] = ()
    verify: bool | str = True
    proxies: dict[str, str] = field(default_factory=dict)
    trusted_hosts: tuple[str, ...] = ()


class _CondaSettings(TypedDict, total=False):
    mirrored_channels: dict[str, list[str]] | None
    custom_channels: dict[str, str] | None
    channel_alias: str | None
    channels: list[str] | None
    ssl_verify: bool | str
    proxy_servers: dict[str, str] | None


def redact(text: str) -> str:
    """Hide the passwords and conda tokens in the URLs of a text."""
    return re.sub(r"/t/[^/\s]+/", "/t/***/", re.sub(r"://[^/\s]+@", "://***@", text))


def pip_source() -> Source:
    options = _pip_files() | {
        name[4:].lower().replace("_", "-"): value
        for name, value in os.environ.items()
        if name.startswith("PIP_") and value
    }
    index = options.get("index-url") or os.environ.get("UV_DEFAULT_INDEX")
    proxy = options.get("proxy")
    return Source(
        urls=(index,) if index else (),
        extra_urls=tuple(options.get("extra-index-url", "").split()),
        verify=os.path.expanduser(options.get("cert", "")) or _default_verify(),
        proxies={"http": proxy, "https": proxy} if proxy else {},
        trusted_hosts=tuple(options.get("trusted-host", "").split()),
    )


def conda_source() -> Source:
    options = _conda_files()
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or options.get("channel_alias")
    urls = (options.get("mirrored_channels") or {}).get(CHANNEL) or []
    root = (options.get("custom_channels") or {}).get(CHANNEL) or alias
    if root and not urls:
        urls = [f"{root.rstrip('/')}/{CHANNEL}"]
    if not urls:
        channels = [str(name).rstrip("/") for name in options.get("channels") or []]
        urls = [name for name in channels if "://" in name and name.endswith(f"/{CHANNEL}")]
    setting = os.environ.get("CONDA_SSL_VERIFY") or str(options.get("ssl_verify", True))
    choices = {"true": _default_verify(), "truststore": _default_verify(), "false": False}
    return Source(
        urls=tuple(os.path.expandvars(url).rstrip("/") for url in urls),
        verify=choices.get(setting.lower(), os.path.expanduser(setting)),
        proxies=dict(options.get("proxy_servers") or {}),
    )


def _default_verify() -> bool | str:
    names = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
    return next(filter(None, map(os.environ.get, names)), True)


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _pip_files() -> dict[str, str]:
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return {}
    shared = os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep)
    paths = [*(Path(folder, "pip/pip.conf") for folder in shared), Path("/etc/pip.conf")]
    if not (named and os.path.exists(named)):
        paths += [Path.home() / ".pip/pip.conf", _config_home() / "pip/pip.conf"]
    paths += [Path(sys.prefix, "pip.conf"), *([Path(named)] if named else [])]
    parser = configparser.RawConfigParser()
    try:
        parser.read(paths, encoding="utf-8")
    except (configparser.Error, UnicodeError) as error:
        cause = f"Cannot read pip's configuration: {redact(str(error))}"
        raise InputError(cause, "Fix that file; `pip config debug` lists them.") from None
    return {
        name.replace("_", "-"): value
        for section in ("global", "install")
        if parser.has_section(section)
        for name, value in parser.items(section)
    }


def _conda_files() -> _CondaSettings:
    folders = [Path("/etc/conda"), _config_home() / "conda", Path.home() / ".conda"]
    folders += map(Path, filter(None, map(os.environ.get, ("CONDA_ROOT", "CONDA_PREFIX"))))
    paths = [folder / name for folder in folders for name in (".condarc", "condarc")]
    paths += [Path.home() / ".condarc", Path.home() / ".mambarc"]
    paths += map(Path, filter(None, map(os.environ.get, ("CONDARC", "MAMBARC"))))
    options: _CondaSettings = {}
    for path in filter(os.path.isfile, paths):
        try:
            options |= yaml.safe_load(path.read_bytes()) or {}
        except (OSError, yaml.YAMLError, TypeError, ValueError):
            raise InputError(f"{path} is not a conda configuration.", "Fix that file.") from None
    return options
