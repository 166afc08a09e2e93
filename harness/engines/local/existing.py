"""Run cases in an environment that is already there, with its own variables and its GPU."""

import atexit
import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.engines.local.activation import activated
from harness.engines.local.confined.start import confinement_of, has_mechanism, unconfined
from harness.engines.local.confined.supervisor import Confinement
from harness.engines.local.interpreter import Interpreter
from harness.engines.local.run import Prefix
from harness.engines.probe import Probe, ProbeEndedError, start_probe
from harness.engines.target import Launch, first_python, user_overrides
from harness.errors import BuildError
from harness.packages.cache import Cache, digest
from harness.probe.protocol.loaders import USERS_TMPDIR
from harness.probe.protocol.proof import CONTENTS, EnvironmentContents
from harness.redaction.known import remember_variable

_START_SECONDS = 300
# The variables that decide which code is loaded, and how fast it runs.
_DECISIVE = re.compile(r"(LD|MALLOC|JSIMD|OMP|MKL|KMP)_.*|PYTHON.*|GLIBC_TUNABLES|.*_NUM_THREADS")
_NAMES_A_CACHE = re.compile(r".*CACHE.*|(HF|TORCH|KERAS)_HOME")


@dataclass(frozen=True)
class ExistingEnvironment(Prefix):
    program: Path
    digest: str
    variables: Mapping[str, str] = field(hash=False, repr=False)
    contents: EnvironmentContents = field(hash=False, repr=False)
    # Whether its programs may write wherever the user may, as a training command must.
    writes_files: bool = False

    @property
    def id(self) -> str:
        return self.digest

    @property
    def name(self) -> str:
        return str(self.program)

    def with_overlay(self, folder: Path) -> "ExistingEnvironment":
        """Put a folder of packages first on the path, also for each Python that a case starts."""
        path = ":".join(filter(None, (str(folder), self.variables.get("PYTHONPATH"))))
        variables = {**self.variables, "PYTHONPATH": path}
        return replace(self, digest=digest(self.digest, folder.name), variables=variables)

    def confinement(self, launch: Launch, scratch: str) -> Confinement:
        """Let a case write only to caches. Hugging Face's libraries cannot even read without."""
        if self.writes_files or not (self.replaced or has_mechanism()):
            return unconfined(scratch)
        return confinement_of(launch, scratch, False, self.replaced, [*self._caches()], self.folder)

    def _caches(self) -> Iterator[Path]:
        home = self.variables.get("HOME", "")
        named = [value for name, value in self.variables.items() if _NAMES_A_CACHE.fullmatch(name)]
        for path in map(Path, (f"{home}/.cache" if home else "", *named)):
            if path.is_absolute() and not Path(home or "/").is_relative_to(path):
                with contextlib.suppress(OSError):
                    path.mkdir()
                    atexit.register(_remove_if_empty, path)
                if path.is_dir() and os.access(path, os.W_OK):
                    yield path

    def _environment(self, launch: Launch, *inherited: str) -> dict[str, str]:
        return launch.environment(self.variables)


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def open_environment(program: Path, cache: Cache, of_command: bool) -> ExistingEnvironment:
    """Start its Python once, to learn what it holds. A command gets its shell's own variables."""
    given = dict(os.environ) if of_command else activated(program, os.environ)
    given |= user_overrides(given, Path.cwd())
    for name, value in given.items():
        remember_variable(name, value)
    interpreter = Interpreter(program.parent, program.name)
    try:
        first_python([interpreter], _START_SECONDS)
        with start_probe(interpreter, ["proof.contents"], given, None) as process:
            contents = Probe(process, "it").ask(CONTENTS, None, _START_SECONDS)
    except (BuildError, ProbeEndedError) as error:
        raise BuildError(
            f"no Python 3.8 or newer starts as {program}: {error.cause}", error.next_step
        ) from None

    # These include what a wrapper has set, such as the version that pyenv chose for this folder.
    variables = dict(contents["variables"])
    # That process had a scratch folder for these, which is gone.
    variables.pop("TMPDIR", None)
    if of_command and "TMPDIR" in given:
        variables[USERS_TMPDIR] = given["TMPDIR"]
    if "HOME" not in given:
        variables.pop("HOME", None)
    decisive = sorted(item for item in variables.items() if _DECISIVE.fullmatch(item[0]))
    # Otherwise a set has another order in each process, and outputs could not be compared.
    variables.setdefault("PYTHONHASHSEED", "0")
    if not contents["has_bytecode"]:
        # uv compiles nothing when it installs. Without this, each start would compile torch again.
        variables["PYTHONPYCACHEPREFIX"] = str(cache.folder("bytecode"))
        del variables["PYTHONDONTWRITEBYTECODE"]
    key = digest(contents["digest"], decisive)
    prefix = Path(contents["prefix"])
    return ExistingEnvironment(prefix, program, key, variables, contents, of_command)
