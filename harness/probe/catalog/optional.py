"""The packages that the recipes suite adds to each cell in which they fit."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any, NamedTuple

from ..protocol.failures import Skip, one_line


class OptionalPackage(NamedTuple):
    # Its name on PyPI, and then those of other distributions with the same module.
    names: tuple[str, ...]
    # The releases that have what the recipes call.
    versions: str = ""
    # The oldest torch that it works with. If it is set, that torch must be PyPI's build.
    pypi_torch: str = ""

    @property
    def requirement(self) -> str:
        """Return its text among a cell's requirements. The marker tells it from a user's own."""
        return f'{self.names[0]}{self.versions}; extra == "recipes"'

    @property
    def needs(self) -> str:
        """Say what a cell must have to get this package."""
        if self.pypi_torch:
            return f"torch {self.pypi_torch} or newer from PyPI (+pypi), and a wheel for its Python"
        return f"a wheel of {self.names[0]} that fits its Python and its other packages"


_OPENCV = ("opencv-python", "opencv-contrib-python", "opencv-contrib-python-headless")
# By the name of the module.
OPTIONAL_PACKAGES = {
    "cv2": OptionalPackage(("opencv-python-headless", *_OPENCV)),
    "simplejpeg": OptionalPackage(("simplejpeg",), ">=1.6"),
    "torchcodec": OptionalPackage(("torchcodec",), ">=0.16", "2.11"),
}


def require_optional(module: str) -> Any:
    """Import one of these modules. A missing or broken one skips the case, and fails no cell."""
    if importlib.util.find_spec(module) is None:
        raise Skip(f"this cell has no {module}, which takes {OPTIONAL_PACKAGES[module].needs}")
    try:
        return importlib.import_module(module)
    except Exception as error:
        raise Skip(f"{module} does not import in this cell: {one_line(error)}") from error
