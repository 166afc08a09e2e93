"""Order versions, and take them apart."""

import re

from packaging.version import InvalidVersion, Version


def version_key(version: str) -> tuple[Version, str]:
    """Return a sort key. It also orders IJG's versions, where 9b follows 9 and is not a beta."""
    if letter := re.fullmatch(r"(\d+)([a-z])", version):
        return Version(letter[1]), letter[2]
    try:
        return Version(version), ""
    except InvalidVersion:
        return Version("0"), version


def release_of(version: str) -> str:
    """Remove the label of any build: 1.0+ours becomes 1.0."""
    return version.partition("+")[0]


def without_build(version: str) -> str:
    """Turn 2.7.0+cpu into 2.7.0. Only the labels of PyTorch's own indexes are removed."""
    return re.sub(r"\+(cpu|cu\d|rocm|xpu).*", "", version)


def is_prerelease(name: str, version: str) -> bool:
    parsed = version_key(version)[0]
    # libjpeg-turbo numbers its betas from x.y.80 up.
    return parsed.is_prerelease or (name == "libjpeg-turbo" and parsed.micro >= 80)
