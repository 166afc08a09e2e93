"""Lay Pillow-SIMD over an existing environment for `tune`, and say how to install it there."""

import os
import platform
import shlex
import time
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from harness.engines import host
from harness.engines.build.portable import has_portable_wheel, portable_wheel
from harness.engines.local.existing import ExistingEnvironment
from harness.environment.names import FORK
from harness.errors import Error, ImpossibleError
from harness.experiment.builder import BuildResult, CellBuilder
from harness.experiment.locks import complete_lock
from harness.matrix.axes import LATEST
from harness.matrix.cells import Cell
from harness.matrix.load import load
from harness.matrix.model import Matrix
from harness.packages.cache import write_atomically
from harness.packages.lock.cell_files import AsIsFiles
from harness.packages.lock.file import Lock, minor_version, read_lock
from harness.packages.lock.parts import parts_of
from harness.platforms import cell_platform
from harness.probe.protocol.proof import EnvironmentContents
from harness.progress import Progress
from harness.shipped import shipped

# A node without a network may drop packets, and an ordinary request then waits for a minute.
NETWORK_SECONDS = 8
RETRY_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Alternatives:
    built: list[BuildResult]
    # The lock that was given, and the files of `built`.
    lock: Lock
    # Why one was not tried.
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Switch:
    title: str
    # For a POSIX shell, in the folder where imgmatrix ran.
    lines: list[str]
    notes: list[str]


def alternatives(first: BuildResult, lock: Lock, builder: CellBuilder) -> Alternatives:
    """Build what may be faster than an existing environment. Call it while nothing is timed."""
    existing, target = first.cell.existing, first.runtime.target if first.runtime else None
    if not existing or existing.overlay or not isinstance(target, ExistingEnvironment):
        return Alternatives([], lock)
    try:
        built, own = _build_simd(first.cell, target.contents, builder)
    except Error as error:
        return Alternatives([], lock, [f"Pillow-SIMD was not tried: {error.cause.rstrip('.')}."])
    return Alternatives([built], Lock(own.parts | lock.parts, lock.impossible, lock.notes))


def _build_simd(
    base: Cell, contents: EnvironmentContents, builder: CellBuilder
) -> tuple[BuildResult, Lock]:
    """Raise the reason if it cannot be built. Each check comes before the work that it spares."""
    _require_fitting_machine(contents)
    donor = _simd_cell(minor_version(contents["python"]))
    cell = base.with_overlay(donor)
    if not donor.floats:
        _require_accepted(donor.pillow.partition("==")[2], contents)

    # The lock is kept in the cache, so that a wheel that was built once needs no network.
    matrix = Matrix(builder.cache.folder("overlay-locks") / f"{donor.id}.yaml", (cell,))
    lock = Lock(read_lock(shipped("matrix.lock")).parts | read_lock(matrix.lock_path).parts)
    is_locked = all(part in lock.parts for part in parts_of(cell, ()).values())
    overlay = AsIsFiles.of(cell, lock).overlay if is_locked else None
    is_built = overlay is not None and has_portable_wheel(overlay, builder.cache)
    failure = matrix.path.with_suffix(".failed")
    if not is_built:
        _require_no_recent_failure(failure)
        builder.downloads.require_indexes(NETWORK_SECONDS)
    lock = complete_lock(matrix, lock, builder.cache, Progress() if is_locked else builder.progress)
    if reason := lock.why_impossible(cell, ()):
        raise ImpossibleError(reason)
    write_atomically(matrix.lock_path, lock.text().encode(), durable=False)

    files = AsIsFiles.of(cell, lock)
    _require_accepted(files.versions[FORK], contents)
    if not is_built:
        builder.progress.say("Building Pillow-SIMD takes minutes, once. --no-build leaves it out.")
    (built,) = builder.build_cells({cell: files})
    if built.runtime is None:
        reason = str(built.reason).splitlines()[0]
        write_atomically(failure, reason.encode(), durable=False)
        raise ImpossibleError(reason)
    return built, lock


def _require_no_recent_failure(note: Path) -> None:
    """A build takes minutes to fail. Its cause may pass, so it is tried again after a day."""
    if note.is_file() and time.time() - note.stat().st_mtime < RETRY_SECONDS:
        reason = note.read_text().rstrip(".")
        raise ImpossibleError(f"its last build failed: {reason}. To try again, delete {note}")


def _require_fitting_machine(contents: EnvironmentContents) -> None:
    wanted, installed = cell_platform(), contents["installed"]
    if contents["machine"] != wanted.machine:
        raise ImpossibleError(f"it compiles only for {wanted.title}, not {contents['machine']}")
    if FORK in installed or "+simd" in installed.get("pillow", ""):
        raise ImpossibleError("your environment has it already")
    if "pillow" not in installed:
        raise ImpossibleError("your environment has no Pillow for it to replace")
    digits = minor_version(contents["python"]).replace(".", "")
    if contents["extension"] != f".cpython-{digits}-{wanted.machine}-linux-gnu.so":
        raise ImpossibleError("it is built only for the usual CPython, with the GIL and glibc")
    library, version = platform.libc_ver()
    if library != "glibc" or Version(version) < Version(f"2.{wanted.glibc_minor}"):
        raise ImpossibleError(f"its build needs glibc 2.{wanted.glibc_minor} or newer")


def _simd_cell(python: str) -> Cell:
    """Take the build of imgmatrix's own matrix, or else the newest release for this Python."""
    own = next(cell for cell in load(shipped("matrix.yaml")).cells if cell.pillow.startswith(FORK))
    levels = [level for level in cell_platform().simd_levels if not host.why_cpu_cannot_run(level)]
    if not levels:
        raise ImpossibleError("this CPU lacks the instructions that it needs")
    values = {"python": python, "pillow": own.pillow, "jpeg": own.jpeg, "simd": levels[0]}
    cell = Cell.of(values)
    return cell.with_values({"pillow": f"{FORK}=={LATEST}"}) if cell.why_impossible() else cell


def _require_accepted(version: str, contents: EnvironmentContents) -> None:
    for name, text in contents["pillow_requirements"]:
        try:
            needed = Requirement(text)
            machine = {"python_version": minor_version(contents["python"]), "extra": ""}
            applies = needed.marker is None or needed.marker.evaluate(machine)
        except (InvalidRequirement, ValueError):
            continue
        if applies and not needed.specifier.contains(Version(version).base_version):
            raise ImpossibleError(f"{name} needs pillow{needed.specifier}, and it is {version}")


def how_to_switch(new: BuildResult, run_folder: Path, builder: CellBuilder) -> Switch:
    """Put the measured wheel into the run's folder, and say how to get it into the environment."""
    target = new.runtime.target if new.runtime else None
    overlay = new.files.overlay if isinstance(new.files, AsIsFiles) else None
    assert isinstance(target, ExistingEnvironment)
    assert overlay
    cached = portable_wheel(overlay, builder.engine)
    wheel = run_folder / cached.name
    write_atomically(wheel, cached.read_bytes())

    name, version = overlay.pillow_file.name, overlay.pillow_file.version
    if name != FORK:
        return Switch(f"Use Pillow {version}", _install_lines(wheel, target), [])
    notes = [
        "Pillow-SIMD is an older Pillow, without the newer security fixes. "
        "Use it only for images that you trust.",
        f"This build needs a CPU with {new.cell.simd.upper()}.",
    ]
    return Switch(f"Use Pillow-SIMD {version}", _install_lines(wheel, target), notes)


def _install_lines(wheel: Path, target: ExistingEnvironment) -> list[str]:
    """Install with the environment's own tool. Without one, lay the wheel over it as we did."""
    contents, python, file = target.contents, _typed(target.program), _typed(wheel)
    is_own = (target.folder / "pyvenv.cfg").is_file() or (target.folder / "conda-meta").is_dir()
    site = Path(contents["pillow_site"])
    if is_own and site.is_relative_to(target.folder) and os.access(site, os.W_OK):
        if "pip" in contents["installed"] and contents["pillow_installer"] in ("pip", "uv"):
            return [f"{python} -m pip install --no-deps --force-reinstall {file}"]
        if contents["pillow_installer"] == "uv":
            return [f"uv pip install --python {python} --no-deps --reinstall {file}"]
    folder = shlex.quote(str(wheel.absolute().with_name("overlay")))
    return [
        f"{python} -m zipfile -e {file} {folder}",
        f'export PYTHONPATH={folder}"${{PYTHONPATH:+:$PYTHONPATH}}"',
    ]


def _typed(path: Path) -> str:
    """Spell a path for a shell, from the current folder if it lies there."""
    path = path.absolute()
    if path.is_relative_to(Path.cwd()):
        return shlex.quote(f"./{path.relative_to(Path.cwd())}")
    return shlex.quote(str(path))
