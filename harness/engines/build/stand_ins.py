"""Write stand-ins for the NVIDIA libraries that PyPI's torch is linked to and a stack leaves out.

The dynamic linker insists on every library and symbol, though the CPU never calls them. What each
stand-in must define is read from torch's own libraries, so no release needs an entry here.
"""

import re
from pathlib import Path

from harness.engines.build.shared_objects import failing_library
from harness.probe.formats.elf import Linkage, read_linkage
from harness.probe.protocol.proof import STAND_IN

# It is part of a stack's key. Raise it when the same wheels would get other stand-ins.
VERSION = "stand-ins 1"
# The driver's libraries stay absent: that is how the CUDA runtime knows that there is no GPU.
_NVIDIA = re.compile(r"lib(?!cuda\.so|nvidia-)(cu|nv|nccl).*")


def write_stand_ins(stack: Path) -> None:
    """Put the stand-ins beside torch's libraries, which is on their search path."""
    for folder in {path.resolve() for path in stack.glob("lib/python3.*/site-packages/torch/lib")}:
        libraries = _missing_libraries(stack, folder)
        for soname, functions in libraries.items():
            # Extensions such as TorchCodec count on `import torch` to have loaded them all.
            others = sorted(libraries.keys() - {soname})
            (folder / soname).write_bytes(failing_library(soname, functions, others, STAND_IN))


def _missing_libraries(stack: Path, folder: Path) -> dict[str, dict[str, set[str]]]:
    """Return the functions that torch expects, by missing library and by version."""
    present = {path.name: path for path in stack.rglob("*.so*") if path.is_file()}
    own = {path.name: read_linkage(path) for path in folder.glob("*.so*")}
    others = {name for each in own.values() for name in each.needed if name in present} - own.keys()
    suppliers = [*own.values(), read_linkage(stack / "bin/python")]
    suppliers += [read_linkage(present[name]) for name in others]
    defined = {symbol for supplier in suppliers for symbol in supplier.defined}
    libraries: dict[str, dict[str, set[str]]] = {}

    def add(user: Linkage, soname: str) -> None:
        # Nothing says which library has a symbol without a version, so each candidate gets it.
        wanted = {"": user.unversioned - defined, **user.versioned.get(soname, {})}
        for version, names in wanted.items():
            libraries.setdefault(soname, {}).setdefault(version, set()).update(names)

    for user in own.values():
        for soname in user.needed:
            if soname not in present and _NVIDIA.fullmatch(soname):
                add(user, soname)
    return libraries
