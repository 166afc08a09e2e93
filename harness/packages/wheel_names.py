"""Name the wheel that `export --wheel` writes for a compiled Pillow."""

from packaging.version import Version

from harness.matrix.axes import NONE
from harness.platforms import cell_platform


def wheel_version(name: str, version: str, simd: str, jpeg: str, source: str | None) -> str:
    """Return the version of a release, with a local part that names the build.

    `jpeg` is as in `ijg 9e`. `source` is the commit or the hash of what is not on the index.
    """
    local = [
        Version(version).local,
        "simd" if name == "pillow-simd" else None,
        None if simd == NONE else simd,
        jpeg.removeprefix("libjpeg-").replace(" ", ""),
        f"src{source[:8]}" if source else None,
    ]
    return str(Version(f"{Version(version).public}+{'.'.join(filter(None, local))}"))


def wheel_filename(version: str, python: str) -> str:
    tag = "cp" + "".join(python.split(".")[:2])
    return f"pillow-{version}-{tag}-{tag}-{cell_platform().wheel_platforms[0]}.whl"
