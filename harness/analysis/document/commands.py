"""Say what to type to turn the environment of one cell into that of another."""

import shlex
from collections.abc import Iterator

from harness.matrix.axes import AXES, BUNDLED, FROM_PYPI, NONE, split
from harness.matrix.cells import fits_image
from harness.matrix.sources import location
from harness.results.plan import PlannedCell

_FORK = "pillow-simd"


def changed_axes(before: PlannedCell, after: PlannedCell) -> dict[str, str]:
    """Return the new value of each axis that differs. A copy of another axis is left out."""
    return {
        name: value
        for name, value in after.axes.items()
        if value != before.axes.get(name, value if name in AXES else None)
        and (name not in AXES or value != after.axes.get(AXES[name].leader))
    }


def commands(before: PlannedCell, after: PlannedCell) -> list[str]:
    """Return lines for a POSIX shell. What pip cannot install comes as a Docker image."""
    moved = {
        name for name in changed_axes(before, after) if name == "image" or not fits_image(name)
    }
    if "image" in moved:
        return [*_variables(before, after), shlex.join(["docker", "pull", after.axes["image"]])]
    if moved and not _suits_pip(before, after, moved):
        return ["# This writes a Dockerfile.", shlex.join(["imgmatrix", "export", after.id])]
    lines = list(_torch(after)) if "torch" in moved else []
    for axis in (axis for axis in AXES.values() if axis.pypi and axis.name in moved):
        wanted = after.axes[axis.name] != axis.unset
        lines.append(_install(after, axis.pypi) if wanted else f"pip uninstall -y {axis.pypi}")
    if moved & {"pillow", "simd", "jpeg"}:
        lines += _pillow(before, after)
    return [*lines, *_variables(before, after)]


def _suits_pip(before: PlannedCell, after: PlannedCell, moved: set[str]) -> bool:
    """Tell whether pip can make the move. It cannot choose a Python or an exact libjpeg."""
    axes = after.axes
    if "image" in before.axes or moved & {"python", "jpeg_headers"}:
        return False
    if not moved & {"pillow", "simd", "jpeg"} or axes["jpeg"] == BUNDLED:
        return True
    # The fork compiles against the system's libjpeg, which is libjpeg-turbo on today's Linux.
    is_fork = split(axes["pillow"])[0] == _FORK and not location(axes["pillow"])
    forced = "jpeg" not in moved or before.axes["jpeg"] == BUNDLED
    return is_fork and forced and split(axes["jpeg"])[0] == "libjpeg-turbo"


def _torch(cell: PlannedCell) -> Iterator[str]:
    if cell.axes["torch"] == NONE:
        yield "pip uninstall -y torch torchvision"
        return
    if not cell.axes["torch"].endswith(FROM_PYPI):
        yield "# It was measured with conda-forge's CPU build of this torch."
    yield _install(cell, "torch", "numpy")
    # torchvision requires Pillow, which would overwrite Pillow-SIMD.
    yield _install(cell, "torchvision", options="--no-deps ")


def _pillow(before: PlannedCell, after: PlannedCell) -> Iterator[str]:
    name = split(after.axes["pillow"])[0]
    if name == _FORK:
        yield "# Needs cc, and the headers of Python, zlib and libjpeg-turbo."
    if name == _FORK or before.axes["jpeg"] != BUNDLED:
        yield f"pip uninstall -y pillow {_FORK}"
    if name == _FORK:
        # pip's cache ignores compiler flags, so it could give a build for another instruction set.
        yield f'CC="cc -m{after.axes["simd"]}" ' + _install(after, name, options="--no-cache-dir ")
    else:
        yield _install(after, name)


def _install(cell: PlannedCell, *names: str, options: str = "") -> str:
    pins = (f"{n}=={cell.releases[n]}" if n in cell.releases else n for n in names)
    return f"pip install {options}{shlex.join(pins)}"


def _variables(before: PlannedCell, after: PlannedCell) -> Iterator[str]:
    for name in {**before.variables, **after.variables}:
        if (value := after.variables.get(name)) != before.variables.get(name):
            word = shlex.quote(name)
            yield f"unset {word}" if value is None else f"export {word}={shlex.quote(value)}"
