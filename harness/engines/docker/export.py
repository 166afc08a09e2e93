"""Write a cell as a Dockerfile and its context, which build without imgmatrix or a network."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

from harness.engines.build.engine import Engine
from harness.engines.docker.archive import write_archive
from harness.engines.host import require_disk
from harness.errors import InputError
from harness.matrix.cells import PINNED_MALLOC, Cell
from harness.matrix.sources import image_name
from harness.packages.cuda import is_gpu_only
from harness.packages.lock.cell_files import CellFiles, Compilation
from harness.redaction import redact_variables
from harness.words import count

_FILES = ("Dockerfile", "stack.tar", "cell.tar")
# Disk space for each downloaded byte: in the archives, and with the download and an unpacked copy.
_ARCHIVE_BYTES, _DISK_BYTES = 2, 5


class Export:
    def __init__(self, cell: Cell, base: str | None, folder: Path) -> None:
        """Check the request before any work is done."""
        if cell.image:
            raise InputError(f"{cell.id} is your own image, {cell.image}.", "Use it as it is.")
        if cell.existing:
            raise InputError(
                f"{cell.id} is your own environment, so imgmatrix cannot build it again.",
                "Write its packages with `pip freeze > requirements.txt`, and export the cell "
                "{requirements: requirements.txt}.",
            )
        base = (cell.base_image or None) if base is None else image_name(base)
        self.folder = folder
        self._cell = cell
        self._base = None if base == "scratch" else base
        self._variables = [
            _env_line(k, v) for k, v in cell.process_variables.items() if v is not None
        ]
        for name in _FILES:
            if (folder / name).exists():
                raise InputError(f"{folder / name} already exists.", "Give -o a new folder.")

    def write(self, cell_files: CellFiles, engine: Engine) -> None:
        """Write the archives. They have NVIDIA's real libraries where the cell has stand-ins."""
        cell = engine.cell_layer(cell_files)
        whole = engine.stack_layer(cell_files, for_gpu=True)
        stack = replace(whole, base=() if self._base else cell_files.base)
        files = [*stack.base, *stack.files, *cell.files]
        size = sum(file.size for file in files)
        if gpu := [file for file in stack.files if is_gpu_only(file)]:
            engine.progress.say(
                f"The export gets {count(len(gpu), 'GPU package')} that the cell does without: "
                f"{sum(file.size for file in gpu) / 1e9:.1f} GB."
            )
        folders = (self.folder, *self.folder.absolute().parents)
        require_disk(_DISK_BYTES * size, engine.cache.folder("scratch"), "set IMGMATRIX_CACHE")
        require_disk(_ARCHIVE_BYTES * size, next(filter(Path.exists, folders)), "point -o")
        engine.downloads.fetch(files)
        engine.build_sources(cell_files)
        self.folder.mkdir(parents=True, exist_ok=True)
        # The files get their names only when all are whole.
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.folder) as partial:
            for layer in (stack, cell):
                with engine.progress.task(f"Writing {layer.title}"):
                    write_archive(layer, engine.downloads, Path(partial, f"{layer.kind}.tar"))
            Path(partial, "Dockerfile").write_text(self._dockerfile(cell_files), encoding="utf-8")
            for name in _FILES:
                Path(partial, name).rename(self.folder / name)

    def _dockerfile(self, cell_files: CellFiles) -> str:
        pillow, versions = cell_files.pillow, cell_files.versions
        main = [name for name in ("python", "pytorch", "torchvision", "numpy") if name in versions]
        own = pillow.title if isinstance(pillow, Compilation) else f"pillow {pillow.version}"
        lines = [
            f"# The imgmatrix cell {self._cell.id}",
            f"FROM {self._base or 'scratch'}",
            "# " + ", ".join(f"{name} {versions[name]}" for name in main),
            "ADD stack.tar /",
            "# "
            + ", ".join([own, *(f"{file.name} {file.version}" for file in cell_files.packages)]),
            "ADD cell.tar /",
            f"ENV PATH=/opt/cell/bin:/opt/stack/bin:{'$PATH' if self._base else '/bin'}",
        ]
        if any(self._cell.process_variables[name] for name in PINNED_MALLOC):
            lines.append(
                "# The cell was measured with these. MALLOC_* keep freed memory for reuse."
            )
        return "\n".join([*lines, *self._variables, 'CMD ["python"]', ""])


def _env_line(name: str, value: str) -> str:
    if redact_variables({name: value})[name] != value:
        return f"# {name} holds a secret. Pass it with `docker run --env {name}`."
    if re.search(r"[\r\n]", value):
        raise InputError(
            f"The variable {name} holds a line break, which a Dockerfile's ENV cannot.",
            "Leave it out of this cell's env, and pass it with `docker run --env`.",
        )
    escaped = re.sub(r'(["$\\])', r"\\\1", value)
    return f'ENV {name}="{escaped}"'
