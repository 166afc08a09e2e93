"""Read a requirements file with pip's own parser, and list the lines that no cell can honour."""

import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pip_requirements_parser as pip
from packaging.markers import UndefinedComparison
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from harness.errors import InputError
from harness.matrix.axes import axis_of_package
from harness.matrix.lines import Indexes, Line

_EXPORTS = {
    "uv.lock": "uv export",
    "pyproject.toml": "uv pip compile pyproject.toml",
    "setup.py": "uv pip compile setup.py",
    "setup.cfg": "uv pip compile setup.cfg",
    "poetry.lock": "poetry export",
    "Pipfile": "pipenv requirements",
    "Pipfile.lock": "pipenv requirements",
}
# These change how pip finds the same files, so a cell has nothing to do for them.
_HARMLESS = ("require_hashes", "prefer_binary", "only_binary", "use_features")
# The builds on PyTorch's index are for GPUs, or lack what PyPI's have. Cells run PyPI's build.
_TORCH_DOMAIN = "pytorch"
_PROJECT_FILES = ("pyproject.toml", "setup.py")
_MOST_APART = 3


class Reader:
    def __init__(self, path: Path) -> None:
        self.lines: list[Line] = []
        self.projects: list[Path] = []
        # For each reason, the place and the text of each line.
        self._left_out: dict[str, dict[str, str]] = {}
        self.indexes = Indexes()
        self._seen: set[tuple[str, bool]] = set()
        if path.name in _EXPORTS or path.suffix in (".yml", ".yaml", ".toml"):
            command = _EXPORTS.get(path.name, "pip list --format=freeze")
            raise InputError(
                f"{path} is not a requirements file.",
                f"Write one with: {command} > requirements.txt",
            )
        self._read(path, is_constraint=False, asked_at="")

    @property
    def left_out(self) -> tuple[str, ...]:
        """Return a sentence for each line that is left out, or one for many with one reason."""
        found = []
        for reason, lines in self._left_out.items():
            if len(lines) <= _MOST_APART:
                found += [f"{at}`{text}` is left out: {reason}." for at, text in lines.items()]
            else:
                texts = ", ".join(re.sub(r" ?@ ?file://.*", "", text) for text in lines.values())
                found.append(
                    f"{next(iter(lines))}{len(lines)} lines are left out, as {reason}: {texts}."
                )
        return tuple(found)

    def _read(self, path: Path, is_constraint: bool, asked_at: str) -> None:
        if not os.path.isfile(path):
            raise InputError(f"{asked_at}there is no requirements file at {path}.", "Check it.")
        if (key := (os.path.realpath(path), is_constraint)) in self._seen:
            return
        self._seen.add(key)
        try:
            entries = list(pip.RequirementsFile.parse(str(path)))
        except (pip.PipError, UnicodeError, LookupError) as error:
            cause = str(error).rpartition("|n")[2]
            raise InputError(
                f"Cannot read {path}: {cause}.", "Make it readable, and save it as UTF-8."
            ) from None
        for entry in entries:
            where = f"{path}:{entry.line_number}: "
            if isinstance(entry, pip.InvalidRequirementLine):
                self._unusual(entry, path, is_constraint)
            elif isinstance(entry, pip.OptionLine):
                for name, value in entry.options.items():
                    for each in value if isinstance(value, list) else [value]:
                        if name in ("requirements", "constraints") and "://" not in each:
                            limits = is_constraint or name == "constraints"
                            self._read(path.parent / os.path.expandvars(each), limits, where)
                        else:
                            self._option(name, each, entry.line, where)
            elif isinstance(entry, pip.InstallRequirement):
                self._requirement(entry, path, is_constraint)

    def _unusual(self, entry: pip.InvalidRequirementLine, path: Path, is_constraint: bool) -> None:
        """Keep a requirement that has a variable or stray options, as pip does."""
        where = f"{path}:{entry.line_number}: "
        text, options = pip.break_args_options(entry.line)
        hashes = {"hashes": re.findall(r"--hash[= ](\S+)", options)}
        try:
            found = pip.build_install_req(os.path.expandvars(text), entry.requirement_line, hashes)
        except (pip.PipError, ValueError):
            return self._invalid(entry, where)
        self._requirement(found, path, is_constraint)
        if stray := re.sub(r"--hash[= ]\S+", "", options).strip():
            self._leave_out(where, stray, "an option counts only on a line of its own")

    def _invalid(self, entry: pip.RequirementLineMixin, where: str) -> None:
        if "\0" in entry.line:
            raise InputError(f"{where}this is not UTF-8 text.", "Save the file as UTF-8.")
        if entry.line.startswith(("-", ".", "/")) or "://" in entry.line:
            self._leave_out(where, entry.line, "pip's parser does not know this option or address")
            return
        is_conda = re.fullmatch(r"[\w.-]+=[^=]+=[^=]+", entry.line)
        raise InputError(
            f"{where}{_shown(entry.line)!r} is not a requirement.",
            "This is conda's format. Write pip's with: pip list --format=freeze"
            if is_conda
            else "Write it as for pip, as in numpy==1.26.4.",
        )

    def _requirement(self, entry: pip.InstallRequirement, path: Path, is_constraint: bool) -> None:
        where = f"{path}:{entry.line_number}: "
        name = canonicalize_name(entry.name or "")
        if entry.link or entry.is_editable or not name or entry.req.url:
            reason = "a lock holds only releases from an index"
            if name == "numpy" or (name and axis_of_package(name)):
                reason = f"the cell gets {name} from the index instead"
                self.lines.append(Line(name, _release(entry), path, entry.line_number))
            elif folder := _project(entry.line, path):
                reason = "a project's own code comes from `python_path`, without its dependencies"
                self.projects.append(folder)
            elif re.search(r"@ ?file://", entry.line):
                reason = "a path names no release, and `pip list --format=freeze` would"
            self._leave_out(where, entry.line, reason)
            return
        line = Line.of(str(entry.req) + (f"; {entry.marker}" if entry.marker else ""))
        try:
            line.applies("3.11")
            Version(line.version or "0")
        except UndefinedComparison:
            return self._invalid(entry, where)
        except InvalidVersion:
            return self._leave_out(where, entry.line, "no index can have such a version")
        digests = (text.partition("sha256:")[2] for text in entry.hash_options)
        self.lines.append(
            replace(
                line,
                file=path,
                number=entry.line_number,
                is_constraint=is_constraint,
                sha256=frozenset(filter(None, digests)),
            )
        )

    def _option(self, name: str, value: str, text: str, where: str) -> None:
        known = self.indexes
        if name in ("index_url", "extra_index_urls"):
            url = os.path.expandvars(value)
            if _TORCH_DOMAIN in (_host(url) or "").split("."):
                self._leave_out(where, text, "the cell gets PyPI's build of torch")
            elif not _host(url) or "${" in url:
                self._leave_out(where, text, "it is no web address, or its variable is not set")
            elif name == "index_url":
                self.indexes = replace(known, url=url)
            else:
                self.indexes = replace(known, extra_urls=(*known.extra_urls, url))
        elif name == "trusted_hosts":
            self.indexes = replace(known, trusted_hosts=(*known.trusted_hosts, value))
        elif name == "pre":
            self.indexes = replace(known, pre=True)
        elif name not in _HARMLESS:
            self._leave_out(where, text, "cells do not support this option")

    def _leave_out(self, where: str, text: str, reason: str) -> None:
        self._left_out.setdefault(reason, {})[where] = _shown(text)


def _project(line: str, file: Path) -> Path | None:
    """Return the folder that a line installs, if it is here.

    pip starts from the working folder, so `-e .` in requirements/dev.txt means the one above.
    """
    place = re.sub(r"^(-e|--editable)[ =]*|^[^/]*file:(//)?", "", line)
    place = unquote(re.split(r"[\[;#]", place)[0].strip())
    folders = [start / place for start in (file.parent, Path()) if os.path.isdir(start / place)]
    projects = (f for f in folders if any((f / name).exists() for name in _PROJECT_FILES))
    return next(projects, folders[0] if folders else None)


def _release(entry: pip.InstallRequirement) -> str:
    """Return the release that a wheel's address names, or else the package alone."""
    wheel = re.search(r"/[\w.]+-([\d.]+(post\d+)?)[^/]*\.whl", entry.line)
    marker = f"; {entry.marker}" if entry.marker else ""
    return Line.of(entry.name + (f"=={wheel[1]}" if wheel else "") + marker).text


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _shown(text: str) -> str:
    """Return a line without its hashes, and without the passwords and tokens in its addresses."""
    text = re.sub(r"://[^/\s]+@", "://***@", re.sub(r"\s+--hash[= ]\S+", "", text))
    return re.sub(r"\?\S+", "?***", text)[:160]
