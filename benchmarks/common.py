"""Timing a command, and printing figures beside their targets."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
IMGMATRIX = (sys.executable, "-m", "harness")


@dataclass(frozen=True)
class Done:
    seconds: float
    # Of the largest process among the command and its children. Containers are not its children.
    peak_mb: float
    output: str


def timed(
    command: Sequence[str | Path],
    folder: Path,
    env: Mapping[str, str] | None = None,
    statuses: Sequence[int] = (0,),
) -> Done:
    """Raises if the command fails. Its progress is passed on."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    # With no bytecode kept, it is Python's compiler that would be timed.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if process.returncode not in statuses:
        raise SystemExit(f"{text}\n{command} exited with status {process.returncode}")
    return Done(seconds, usage.ru_maxrss * 1024 / 1e6, text)


@contextmanager
def empty_cache(name: str) -> Iterator[Path]:
    """Yield a new folder. Commands get a cache and image names of their own, which are removed."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["IMGMATRIX_CACHE"] = str(Path(folder, "cache"))
        os.environ["IMGMATRIX_NAMESPACE"] = f"{name}{os.getpid()}"
        (work := Path(folder, "project")).mkdir()
        try:
            yield work
        finally:
            timed([*IMGMATRIX, "prune"], work)


def source_at(commit: str, folder: Path) -> Path:
    """Write the files of one of this repository's commits into the folder, and return it."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")
    return folder


def corpus(lock: Path, *names: str) -> Mapping[str, Path]:
    """Return the folder of each named set of the built-in images."""
    from harness.data.corpus import Corpus
    from harness.packages.cache import Cache
    from harness.packages.download import Downloads
    from harness.packages.lock.file import read_lock
    from harness.packages.lock.parts import CORPUS
    from harness.progress import Progress

    downloads = Downloads(Cache.default(), Progress())
    return Corpus(read_lock(lock).parts[CORPUS], downloads, Progress()).folders(names)


@dataclass
class Scorecard:
    missed: list[str] = field(default_factory=list)

    def check(
        self,
        what: str,
        figure: float,
        unit: str,
        most: float | None = None,
        least: float | None = None,
    ) -> None:
        met = (most is None or figure <= most) and (least is None or figure >= least)
        bounds = (("at least", least), ("at most", most))
        target = " and ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)
        verdict = f"({target}) {'met' if met else 'MISSED'}" if target else ""
        print(f"{what:<66}{figure:>9.4g} {unit:<4} {verdict}", flush=True)
        if not met:
            self.missed.append(what)

    def finish(self) -> None:
        raise SystemExit(f"Missed: {'; '.join(self.missed)}" if self.missed else 0)
