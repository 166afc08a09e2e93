"""Solve PyPI requirements with uv."""

import os
import re
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from uv import find_uv_bin

from harness.environment.files.index_options import is_web_address
from harness.environment.files.lines import Line
from harness.errors import ImpossibleError, NoSuchVersionError
from harness.matrix.axes import AXES
from harness.packages.cache import Cache
from harness.packages.files import PYPI, File, find_version
from harness.packages.indexes.http import unreachable
from harness.packages.indexes.pip_settings import Formats, PipSource
from harness.packages.indexes.pypi import PyPI
from harness.packages.solve import sdists
from harness.platforms import cell_platform
from harness.redaction import redact

ONLY_WHEELS = ("--only-binary=:all:",)
# uv's hint names an option that `sdists.solve` gave it, and that the user cannot change.
_NO_BUILD = r"hint: Wheels are required for `(\S+)` [^(]*\(i.e., with `--no-build-package \1`\)"
_OTHER_PYTHON = r"\1 has wheels for other Pythons, so give the cell another `python`"


@dataclass(frozen=True)
class Solver:
    pypi: PyPI
    cache: Cache
    # These apply to each solution: packages to leave out, limits, a date, and options for uv.
    excludes: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    as_of: str = ""
    options: tuple[str, ...] = ()

    def check_exists(self, text: str) -> None:
        requirement = Requirement(text)
        if not (versions := self.pypi.versions(requirement.name, yanked=True)):
            raise self.pypi.no_such_package(requirement.name)
        if not any(requirement.specifier.filter(versions, prereleases=True)):
            for clause in requirement.specifier:
                find_version(requirement.name, clause.version.removesuffix(".*"), versions, "PyPI")
            raise NoSuchVersionError(f"No release fits {text}.", f"The newest is {versions[-1]}.")

    def solve(
        self, wanted: Sequence[str], python: str, stack: Sequence[File], preferred: Sequence[File]
    ) -> list[File]:
        """Return the wheels to install on the stack, and the sdists of releases that have none."""
        versions = {file.name: file.version for file in stack}
        # torch is built against the stack's NumPy, so only the user may replace that.
        named = {Requirement(text).name for text in wanted}
        held = [] if "numpy" in named else [f"numpy=={versions['numpy']}"]
        exact = python if python.count(".") == 2 else versions["python"]
        lists = {"in": wanted, "excludes": (*AXES["pillow"].packages, *AXES["torch"].packages)}
        attempts = [{**lists, "constraints": held}, lists]
        # As of a date, packages are tried first with the NumPy of their time.
        first, second = reversed(attempts) if self.as_of and "pytorch" not in versions else attempts
        try:
            pins = self._compile_plain(first, preferred, exact)
        except ImpossibleError:
            if not held or "pytorch" in versions:
                raise
            pins = self._compile_plain(second, preferred, exact)
        return [self.file(*pin.partition("==")[::2], python) for pin in pins if pin not in held]

    def file(self, name: str, version: str, python: str) -> File:
        return sdists.file(self.pypi, name, version, python)

    def versions(
        self, lists: Mapping[str, Sequence[str]], preferred: Sequence[File], python: str
    ) -> dict[str, str]:
        """Solve the list `in`, with those named `constraints`, `overrides` and `excludes`."""
        return dict(pin.partition("==")[::2] for pin in self._compile(lists, preferred, python))

    def solve_wheels(self, wanted: list[str], python: str, preferred: Sequence[File]) -> list[File]:
        """Return the wheels of an environment of its own, such as one to build a source in."""
        pins = self._compile({"in": wanted}, preferred, f"{python}.99", ONLY_WHEELS)
        return [self.pypi.wheel(*pin.partition("==")[::2], python) for pin in pins]

    def solve_stack(self, wanted: list[str], python: str, preferred: Sequence[File]) -> list[File]:
        """Return torch's own wheels, and all that they need except Pillow."""
        lists = {"in": wanted, "excludes": ["pillow"]}
        pins = self._compile_plain(lists, preferred, python, ONLY_WHEELS)
        return [self.pypi.wheel(*pin.partition("==")[::2], python) for pin in pins]

    def _compile_plain(
        self,
        lists: Mapping[str, Sequence[str]],
        preferred: Sequence[File],
        python: str,
        options: Sequence[str] = (),
    ) -> list[str]:
        """Solve, but take a build such as 2.7.0+cpu only if it is named or nothing else fits."""
        pins = self._compile(lists, preferred, python, options)
        if plain := self.pypi.in_place_of_builds(pins, python):
            lists = {**lists, "constraints": (*lists.get("constraints", ()), *plain)}
            with suppress(ImpossibleError):
                return self._compile(lists, preferred, python, options)
        return pins

    def _compile(
        self,
        lists: Mapping[str, Sequence[str]],
        preferred: Sequence[File],
        python: str,
        options: Sequence[str] = (),
    ) -> list[str]:
        """Solve with the file's own indexes first, as pip would. Then add what is borrowed."""
        pypi = self.pypi
        pypi.check_roots([Requirement(text).name for text in lists["in"]])
        source = pypi.pages.working
        own = [text for text in lists["in"] if not pypi.borrows(Requirement(text).name)]
        for_torch = pypi.borrowed_for_torch()
        if len(own) < len(lists["in"]) or for_torch:
            alone = {**lists, "in": own, "excludes": (*lists.get("excludes", ()), *for_torch)}
            pins = self._compile_in(source, alone, preferred, python, options) if own else []
            lists = {**lists, "constraints": (*lists.get("constraints", ()), *pins)}
            indexes = (*source.indexes, *pypi.usual.working.indexes)
            source = replace(source, urls=(), extra_urls=indexes, first_match=True, no_index=False)
        return self._compile_in(source, lists, preferred, python, options)

    def _compile_in(
        self,
        source: PipSource,
        lists: Mapping[str, Sequence[str]],
        preferred: Sequence[File],
        python: str,
        options: Sequence[str],
    ) -> list[str]:
        def run_uv(own: Sequence[str]) -> list[str]:
            pins = self._run_uv(source, lists, preferred, python, [*options, *own])
            self.pypi.accept_needs(pin.partition("==")[0] for pin in pins)
            return pins

        if ONLY_WHEELS[0] in (*options, *self.options):
            return run_uv(())
        formats = _format_options(source.formats)
        return sdists.solve(lambda own: run_uv([*formats, *own]), self.pypi, self.cache, python)

    def _run_uv(
        self,
        source: PipSource,
        lists: Mapping[str, Sequence[str]],
        preferred: Sequence[File],
        python: str,
        options: Sequence[str],
    ) -> list[str]:
        # uv keeps the pins that it finds in its output file, where it can.
        kept = [f"{file.name}=={file.version}" for file in preferred if file.source == PYPI]
        lists = {"overrides": (), **lists}
        excludes = (*self.excludes, *sorted(self.pypi.own.elsewhere))
        for name, own in (("excludes", excludes), ("constraints", self.constraints)):
            lists = {**lists, name: (*lists.get(name, ()), *own)}
        command = [
            *(find_uv_bin(), "pip", "compile", "in.txt", "--quiet", "--no-config", "--color=never"),
            *("--constraints=constraints.txt", "--excludes=excludes.txt", *options),
            *("--no-header", "--no-annotate", "--no-python-downloads", "--output-file=out.txt"),
            *("--overrides=overrides.txt", *self.options, *_dated(self.as_of, lists)),
            *(["--prerelease=allow"] if self.pypi.pre else []),
            *([] if source.indexes else ["--no-index"]),
            f"--python-version={python}",
            f"--python-platform={cell_platform().uv_platform}",
            "--no-cache" if source.has_token else f"--cache-dir={self.cache.folder('uv')}",
        ]
        env = _environment(source)
        with tempfile.TemporaryDirectory() as cwd:
            for name, lines in {"out": kept, **lists}.items():
                Path(cwd, f"{name}.txt").write_text("\n".join(lines), encoding="utf-8")
            done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
            solved = Path(cwd, "out.txt").read_text(encoding="utf-8")
        if done.returncode:
            message = " ".join(re.sub("[×╰─▶│]", "", redact(done.stderr)).split())  # noqa: RUF001
            if "No solution found" in message:
                if not source.formats.only_binary:
                    message = re.sub(_NO_BUILD, _OTHER_PYTHON, message)
                raise ImpossibleError(f"the packages do not fit Python {python}: {message}")
            if "Failed to build" in message:
                raise ImpossibleError(f"the metadata of a source cannot be read: {message}")
            raise unreachable("the packages' metadata", message)
        return [line.split()[0] for line in solved.splitlines() if "==" in line]


def _dated(as_of: str, lists: Mapping[str, Sequence[str]]) -> list[str]:
    """Return uv's options for a date. They do not apply to a release that is pinned."""
    if not as_of:
        return []
    pinned = {line.name for texts in lists.values() for line in map(Line.of, texts) if line.version}
    end = as_of if "T" in as_of else f"{as_of}T23:59:59Z"
    exempt = (f"--exclude-newer-package={name}=2999-01-01" for name in sorted(pinned))
    return [f"--exclude-newer={end}", *exempt]


def _format_options(formats: Formats) -> list[str]:
    return [
        *(f"--no-binary={name}" for name in sorted(formats.no_binary)),
        *(f"--only-binary={name}" for name in sorted(formats.only_binary)),
    ]


def _environment(source: PipSource) -> dict[str, str]:
    """Translate pip's settings for uv. URLs may hold passwords, so they are not arguments."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    env["UV_INDEX_STRATEGY"] = "first-index" if source.first_match else "unsafe-best-match"
    env |= {f"{scheme.upper()}_PROXY": proxy for scheme, proxy in source.proxies.items()}
    if source.indexes:
        # uv asks its default index last.
        *before, env["UV_DEFAULT_INDEX"] = source.indexes
        if before:
            env["UV_INDEX"] = " ".join(before)
    if source.find_links:
        links = (
            each if is_web_address(each) else Path(each).as_uri() for each in source.find_links
        )
        env["UV_FIND_LINKS"] = ",".join(links)
    if source.client_cert:
        env["SSL_CLIENT_CERT"] = source.client_cert
    if source.trusted_hosts:
        env["UV_INSECURE_HOST"] = " ".join(source.trusted_hosts)
    if isinstance(source.verify, str):
        env["SSL_CERT_FILE"] = source.verify
    # uv trusts the system's authorities only in place of its own, and a system may have none.
    if sys.platform != "linux" or any(ssl.get_default_verify_paths()[:2]):
        env |= {"UV_SYSTEM_CERTS": "1", "UV_NATIVE_TLS": "1"}  # Older releases know the second.
    return env
