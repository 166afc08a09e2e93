"""A fake PEP 517 backend. It reads PKG-INFO, so no setup.py runs.

It is loaded at the start of the empty environment in which uv would run an sdist's own code to
learn its dependencies. So no setup.py runs on the host, where it would have the network.
"""

import sys
from collections.abc import Sequence
from importlib import metadata
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType


class FakeBackend(ModuleType):
    def __getattr__(self, name: str) -> "FakeBackend":
        """Return the backend itself for any object in it that a project may name."""
        if name.startswith("__") and name != "__legacy__":
            raise AttributeError(name)
        return self

    def get_requires_for_build_wheel(self, *_: object, **__: object) -> list[str]:
        return []

    def prepare_metadata_for_build_wheel(self, folder: str, *_: object, **__: object) -> str:
        if not Path("PKG-INFO").is_file():
            sys.exit("It has no PKG-INFO, so only running its code would give its dependencies.")
        own = metadata.PathDistribution(Path())
        # Older setuptools wrote the dependencies only into the egg-info folder.
        eggs = [*Path().glob("*.egg-info"), *Path().glob("*/*.egg-info")]
        others = (each for each in map(metadata.PathDistribution, eggs) if each.name == own.name)
        requires = own.requires or next(filter(None, (each.requires for each in others)), [])
        lines = ["Metadata-Version: 2.1", f"Name: {own.name}", f"Version: {own.version}"]
        lines += [f"Provides-Extra: {x}" for x in own.metadata.get_all("Provides-Extra") or ()]
        lines += [f"Requires-Dist: {requirement}" for requirement in requires]
        info = Path(folder, f"{own.name.replace('-', '_')}-{own.version}.dist-info")
        info.mkdir()
        (info / "METADATA").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return info.name


class Finder(Loader):
    def __init__(self) -> None:
        self._path = list(sys.path)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # uv puts the project's own backend folder first, where any module could be shadowed.
        sys.path[:] = self._path
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names or top.startswith("_sysconfigdata"):
            return None
        return ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return FakeBackend(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Run nothing."""


def install() -> None:
    # uv inspects the interpreter in isolated mode, and calls backends without it.
    if not sys.flags.isolated:
        sys.meta_path.insert(0, Finder())
