"""Export a cell's Pillow as a wheel, once it is proved in a plain virtual environment."""

import json
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.commands.cells import build_matrix
from harness.data.pillow import host_pillow
from harness.engines.build.overlay import expected_of
from harness.engines.build.portable import portable_wheel
from harness.engines.build.running import run_build
from harness.engines.local.interpreter import Interpreter
from harness.engines.target import Launch, Mount
from harness.errors import BuildError, InputError
from harness.experiment.builder import CellBuilder
from harness.matrix.axes import NONE
from harness.matrix.model import Matrix
from harness.matrix.selection import one_cell
from harness.measure.expectations import judge
from harness.measure.worker import Runtime
from harness.packages.cache import write_atomically
from harness.packages.lock.cell_files import AsIsFiles, CellFiles, Compilation
from harness.packages.lock.file import minor_version
from harness.probe.protocol.proof import WheelReading
from harness.progress import Progress
from harness.redaction import redact_variables
from harness.shipped import PACKAGE


@dataclass(frozen=True)
class ExportedWheel:
    #: The cell's id.
    cell: str
    #: The folder that was written to.
    folder: str
    #: The path of the wheel.
    wheel: str
    #: Its size.
    bytes: int
    #: The Python that it needs.
    python: str
    #: Whether it was compiled for the cell, or is the release's own wheel.
    compiled: bool
    #: The instructions that the CPU must have.
    simd: str | None
    #: The libjpeg that it loads.
    jpeg: str | None
    #: The samples whose pixels were compared with the cell's, and found equal.
    same_pixels: list[str]
    #: The formats that `compared_with` reads, and this wheel does not.
    lacks: list[str]
    #: The release of Pillow whose own wheel it was compared with.
    compared_with: str
    #: The variables that the cell is measured with, which no wheel can carry.
    environment: dict[str, str]


def export_wheel(
    matrix: Matrix, glob: str, folder: Path | None, engine: str | None, progress: Progress
) -> ExportedWheel:
    cell = one_cell(matrix, glob)
    if cell.image:
        raise InputError(
            f"{cell.id} is your own image, {cell.image}, so imgmatrix has no source of its Pillow.",
            f"`imgmatrix doctor --image {cell.image}` shows its Pillow and libjpeg. "
            "Add a cell with those `pillow` and `jpeg` values, and export that.",
        )
    if cell.existing and not cell.existing.overlay:
        raise InputError(
            f"{cell.id} is your own environment, so imgmatrix has no source of its Pillow.",
            "Add a cell that has a `pillow` beside its `environment`, and export that.",
        )
    folder = folder or matrix.path.parent / "export" / cell.id
    builder = CellBuilder(engine, progress, [cell])
    (built,) = build_matrix(matrix, [cell.id], builder, keep_baseline=False).built
    cell_files = built.files.overlay if isinstance(built.files, AsIsFiles) else built.files
    if built.runtime is None or cell_files is None:
        raise BuildError(f"{cell.id} cannot run here, so no wheel can be proved: {built.reason}")
    wheel = portable_wheel(cell_files, builder.engine)
    with progress.task("Proving the wheel in a plain virtual environment"):
        own, in_cell, in_venv = _readings(wheel, built.runtime, builder)
    if fault := fault_of(cell_files, in_cell, in_venv):
        raise BuildError(
            f"The wheel of {cell.id} was not written: {fault}.", "Choose another cell."
        )
    path, data = folder / wheel.name, wheel.read_bytes()
    if path.exists() and path.read_bytes() != data:
        raise InputError(f"{path} already exists, and is another build.", "Give -o a new folder.")
    write_atomically(path, data)
    simd = cell_files.pillow.simd if isinstance(cell_files.pillow, Compilation) else NONE
    return ExportedWheel(
        cell=cell.id,
        folder=str(folder),
        wheel=str(path),
        bytes=len(data),
        python=minor_version(in_venv["proof"]["python"]),
        compiled=isinstance(cell_files.pillow, Compilation),
        simd=None if simd == NONE else simd,
        jpeg=in_venv["proof"].get("jpeg"),
        same_pixels=sorted(in_cell["pixels"]),
        lacks=lacking(own, in_venv),
        compared_with=f"Pillow {own['proof']['pillow']}",
        environment={
            k: v for k, v in redact_variables(cell.process_variables).items() if v is not None
        },
    )


def fault_of(cell_files: CellFiles, in_cell: WheelReading, in_venv: WheelReading) -> str | None:
    """Return why the installed wheel is not the cell's Pillow, or does not work."""
    if reason := judge(expected_of(cell_files), in_venv["proof"])[1]:
        return reason
    if error := in_venv["proof"].get("decode_error"):
        return f"it cannot decode JPEG ({error})"
    if "JPEG" not in in_cell["pixels"]:
        return "the cell cannot decode JPEG, so their pixels cannot be compared"
    other = [name for name, own in in_cell["pixels"].items() if in_venv["pixels"].get(name) != own]
    return f"its pixels differ from the cell's for {', '.join(other)}" if other else None


def lacking(own: WheelReading, in_venv: WheelReading) -> list[str]:
    """List the formats that Pillow's own wheel reads, and the exported one does not."""
    unread_samples = own["pixels"].keys() - in_venv["pixels"].keys()
    missing_formats = set(own["formats"]) - set(in_venv["formats"])
    return sorted(unread_samples | missing_formats)


def _readings(wheel: Path, runtime: Runtime, builder: CellBuilder) -> list[WheelReading]:
    """Read the same samples with Pillow's own wheel, in the cell, and with the wheel installed."""
    cache, target, python = builder.cache, runtime.target, Path(sys.executable)
    log = cache.log(f"prove-{wheel.stem}")
    with tempfile.TemporaryDirectory(dir=cache.folder("scratch")) as folder:
        write = ["proof.wheel_check", "write", folder, str(host_pillow(builder.downloads))]
        launch = Launch(["-I", "-S", str(PACKAGE / "probe/start.py"), *write])
        run_build(Interpreter(python.parent, python.name), launch, log, "writing the samples")
        shutil.copy(wheel, folder)
        mounts = [Mount("harness", PACKAGE), Mount("work", Path(folder), writable=True)]
        package, inside = map(target.inside, mounts)
        compare = ["proof.wheel_check", "compare", inside, f"{inside}/{wheel.name}"]
        launch = Launch([f"{package}/probe/start.py", *compare], mounts, runtime.variables)
        run_build(target, launch, log, "proving the wheel")
        names = ("own", "cell", "wheel")
        return [json.loads(Path(folder, f"{name}.json").read_bytes()) for name in names]
