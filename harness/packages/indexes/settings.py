"""Describe where to download from, and read conda's mirrors, proxies and certificates."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict, cast

import yaml

from harness.errors import InputError
from harness.redaction import holds_secret, remember_addresses

CHANNEL = "conda-forge"


@dataclass(frozen=True)
class DownloadSource:
    """Where to download from, and how. `urls` is empty if the default index applies."""

    urls: tuple[str, ...] = ()
    extra_urls: tuple[str, ...] = ()
    verify: bool | str = True
    proxies: dict[str, str] = field(default_factory=dict)
    trusted_hosts: tuple[str, ...] = ()
    # Whether the system's certificate authorities count too, besides those of `verify`.
    system_store: bool = True
    client_cert: str | None = None

    def __post_init__(self) -> None:
        remember_addresses(" ".join((*self.urls, *self.extra_urls, *self.proxies.values())))

    @property
    def addresses(self) -> tuple[str, ...]:
        """Return the addresses that may hold a password for their host."""
        return (*self.urls, *self.extra_urls)

    @property
    def has_token(self) -> bool:
        """Tell whether an address has a token outside its login. A solver's cache would keep it."""
        return any(holds_secret(re.sub("://[^/]*@", "://", each)) for each in self.addresses)


class _CondaSettings(TypedDict, total=False):
    mirrored_channels: dict[str, list[str]] | None
    custom_channels: dict[str, str] | None
    channel_alias: str | None
    channels: list[str] | None
    ssl_verify: bool | str
    proxy_servers: dict[str, str] | None


def conda_source() -> DownloadSource:
    options = _conda_files()
    setting = os.environ.get("CONDA_SSL_VERIFY") or str(options.get("ssl_verify", True))
    choices = {"true": default_verify(), "truststore": default_verify(), "false": False}
    return DownloadSource(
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


def default_verify() -> bool | str:
    names = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
    return next(filter(None, map(os.environ.get, names)), True)


def config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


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
        *inside(config_home() / "conda", Path.home() / ".conda"),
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
