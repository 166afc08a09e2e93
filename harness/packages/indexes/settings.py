"""Read the user's pip and conda settings: mirrors, proxies and certificates."""

import configparser
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict, cast

import yaml

from harness.errors import InputError
from harness.redaction import remember_addresses

CHANNEL = "conda-forge"


@dataclass(frozen=True)
class Source:
    """Where to download from, and how. `urls` is empty if the default index applies."""

    urls: tuple[str, ...] = ()
    extra_urls: tuple[str, ...] = ()
    verify: bool | str = True
    proxies: dict[str, str] = field(default_factory=dict)
    trusted_hosts: tuple[str, ...] = ()
    # Whether the system's certificate authorities count too, besides those of `verify`.
    system_store: bool = True

    def __post_init__(self) -> None:
        remember_addresses(" ".join((*self.urls, *self.extra_urls, *self.proxies.values())))


class _CondaSettings(TypedDict, total=False):
    mirrored_channels: dict[str, list[str]] | None
    custom_channels: dict[str, str] | None
    channel_alias: str | None
    channels: list[str] | None
    ssl_verify: bool | str
    proxy_servers: dict[str, str] | None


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
    setting = os.environ.get("CONDA_SSL_VERIFY") or str(options.get("ssl_verify", True))
    choices = {"true": _default_verify(), "truststore": _default_verify(), "false": False}
    return Source(
        urls=_conda_mirror(options),
        verify=choices.get(setting.lower(), os.path.expanduser(setting)),
        proxies=dict(options.get("proxy_servers") or {}),
        system_store=setting.lower() in choices,
    )


def _conda_mirror(options: _CondaSettings) -> tuple[str, ...]:
    """Return the first address that a setting gives the channel, other than its public one."""
    import rattler  # Slow to import.

    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or options.get("channel_alias")
    roots = filter(None, ((options.get("custom_channels") or {}).get(CHANNEL), alias))
    channels = (*os.environ.get("CONDA_CHANNELS", "").split(","), *(options.get("channels") or []))
    urls = [
        *(f"{root.rstrip('/')}/{CHANNEL}" for root in roots),
        *(url for url in map(str, channels) if re.fullmatch(rf".+://.+/{CHANNEL}/?", url)),
        # It comes last: conda itself ignores it, and Miniforge fills it with public hosts.
        *((options.get("mirrored_channels") or {}).get(CHANNEL) or [])[:1],
    ]
    public = rattler.Channel(CHANNEL).base_url.rstrip("/")
    own = (os.path.expandvars(url).strip().rstrip("/") for url in urls)
    return tuple(url for url in own if url != public)[:1]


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
        cause = f"Cannot read pip's configuration: {error}"
        raise InputError(cause, "Fix that file; `pip config debug` lists them.") from None
    return {
        name.replace("_", "-"): value
        for section in ("global", "install")
        if parser.has_section(section)
        for name, value in parser.items(section)
    }


def _conda_paths() -> list[Path]:
    """List the files that conda and mamba read, in their order: a later one outranks the others."""

    def named(*variables: str) -> list[Path]:
        return [Path(value) for value in map(os.environ.get, variables) if value]

    def inside(*folders: Path) -> Iterator[Path]:
        for folder in folders:
            yield from (folder / name for name in (".condarc", "condarc", ".mambarc"))
            yield from sorted(folder.glob("condarc.d/*.y*ml"))

    # conda sets CONDA_ROOT only for itself. Its program lies in the root's bin/ or condabin/.
    programs = named("CONDA_EXE") or [Path(path) for path in [shutil.which("conda")] if path]
    roots = [path.resolve().parent.parent for path in programs]
    return [
        *inside(Path("/etc/conda"), Path("/var/lib/conda"), *roots),
        *inside(*named("MAMBA_ROOT_PREFIX", "CONDA_ROOT")),
        *inside(_config_home() / "conda", Path.home() / ".conda"),
        *(Path.home() / name for name in (".condarc", ".mambarc")),
        *inside(*named("CONDA_PREFIX")),
        *named("CONDARC", "MAMBARC"),
    ]


def _conda_files() -> _CondaSettings:
    """Merge the files as conda does: lists and mappings are joined, and the later file leads."""
    options: dict[str, object] = {}
    for path in filter(os.path.isfile, _conda_paths()):
        try:
            for key, value in (yaml.safe_load(path.read_bytes()) or {}).items():
                match options.get(key), value:
                    case list(earlier), list():
                        value = value + earlier
                    case dict(earlier), dict():
                        value = earlier | value
                options[key] = value
        except (OSError, yaml.YAMLError, AttributeError, ValueError):
            raise InputError(f"{path} is not a conda configuration.", "Fix that file.") from None
    return cast(_CondaSettings, options)
