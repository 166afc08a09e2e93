"""Make git histories from released sources, and plant commits in them. The tests use these too."""

import io
import itertools
import os
import random
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.packages.indexes.pypi import PyPI
from harness.progress import Progress

Files = dict[str, bytes]
Edit = Callable[[Files], None]

_WHO = b"imgmatrix tests <tests@example.invalid>"
_START = 1_700_000_000


def sdist(name: str, version: str) -> Files:
    """Return the files of a release on PyPI, as its repository would hold them."""
    file = PyPI().choose(name, version, "3.11", "sdist")
    files = _unpack(Downloads(Cache.default(), Progress()).get(file))
    return {p: data for p, data in files.items() if not re.search(r"PKG-INFO|\.egg-info/", p)}


def debian_source(name: str) -> Files:
    """Return the upstream source of a Debian package, by apt's own sources. It needs no root."""
    with tempfile.TemporaryDirectory() as folder:
        work, settings = Path(folder), Path("/etc/apt")
        for own in ("parts", "lists/partial"):
            (work / own).mkdir(parents=True)
        for path in (*settings.glob("sources.list"), *settings.glob("sources.list.d/debian*")):
            text = re.sub(r"(?m)^(Types: |)deb\b(?!-).*?(?= |$)", r"\1deb-src", path.read_text())
            (work / "parts" / path.name).write_text(text)
        options = ["-qq", f"-oDir::Etc::SourceParts={work}/parts", f"-oDir::Cache={work}"]
        options += [f"-oDir::Etc::SourceList={os.devnull}", f"-oDir::State::Lists={work}/lists"]
        for command in (["update"], ["source", "--download-only", name]):
            subprocess.run(
                ["apt-get", *options, *command], cwd=work, check=True, capture_output=True
            )
        return _unpack(next(work.glob("*.orig.tar.[gx]z")))


def _unpack(archive: Path) -> Files:
    """Read an archive, without the test images that make up most of it."""
    with tarfile.open(archive) as tar:
        streams = ((m.name.partition("/")[2], tar.extractfile(m)) for m in tar if m.isfile())
        return {path: s.read() for path, s in streams if s and not path.startswith("Tests/")}


def append(path: str, text: str) -> Edit:
    def edit(files: Files) -> None:
        files[path] = files.get(path, b"") + text.encode()

    return edit


def substitute(path: str, pattern: str, replacement: str) -> Edit:
    """Replace the first match of a regular expression, which must have one."""

    def edit(files: Files) -> None:
        files[path], count = re.subn(pattern.encode(), replacement.encode(), files[path], count=1)
        if not count:
            raise ValueError(f"{path} has no {pattern}")

    return edit


class History:
    """A history that is written by `git fast-import`. Commits are named by their subjects."""

    def __init__(self, files: Files) -> None:
        self._stream = io.BytesIO()
        self._marks: dict[str, int] = {}
        self._tips: dict[str, int] = {}
        self._files: dict[str, Files] = {"main": {}}
        # The edits of each branch, which a merge applies again.
        self._edits: dict[str, list[Edit]] = {"main": []}
        self.commit("Import the source", lambda own: own.update(files))

    def commit(self, subject: str, *edits: Edit, on: str = "main", merges: str = "") -> None:
        before, files = dict(self._files[on]), self._files[on]
        for edit in edits:
            edit(files)
        self._edits[on] += edits
        mark = self._marks[subject] = len(self._marks) + 1
        write = self._stream.write
        write(b"commit refs/heads/%b\nmark :%d\n" % (on.encode(), mark))
        write(b"committer %b %d +0000\n" % (_WHO, _START + 60 * mark))
        write(b"data %d\n%b\n" % (len(subject.encode()), subject.encode()))
        for word, branch in ((b"from", on), (b"merge", merges)):
            write(b"%b :%d\n" % (word, self._tips[branch]) if branch in self._tips else b"")
        for path in before.keys() - files.keys():
            write(b"D %b\n" % path.encode())
        for path, data in files.items():
            if before.get(path) != data:
                write(b"M 100644 inline %b\ndata %d\n%b\n" % (path.encode(), len(data), data))
        self._tips[on] = mark

    def branch(self, name: str) -> None:
        self._files[name], self._edits[name] = dict(self._files["main"]), []
        self._tips[name] = self._tips["main"]

    def merge(self, name: str) -> None:
        self.commit(f"Merge {name}", *self._edits[name], merges=name)

    def tag(self, name: str, on: str = "main") -> None:
        self._stream.write(b"tag %b\nfrom :%d\n" % (name.encode(), self._tips[on]))
        self._stream.write(b"tagger %b %d +0000\ndata 0\n\n" % (_WHO, _START))

    def write(self, folder: Path) -> dict[str, str]:
        """Write a checkout. Return the hash of each commit by its subject."""
        subprocess.run(["git", "init", "--quiet", "--initial-branch=main", folder], check=True)
        git, marks = ["git", "-C", str(folder)], folder / ".git/marks"
        load = [*git, "fast-import", "--quiet", f"--export-marks={marks.absolute()}"]
        subprocess.run(load, input=self._stream.getvalue(), check=True)
        subprocess.run([*git, "reset", "--quiet", "--hard"], check=True)
        hashes = dict(line.split() for line in marks.read_text().splitlines())
        return {subject: hashes[f":{mark}"] for subject, mark in self._marks.items()}


@dataclass(frozen=True)
class Plant:
    edit: Edit
    # The value of --on that finds it, and the function that it makes slower.
    on: str
    function: str | None = None


@dataclass(frozen=True)
class Project:
    """What can be changed in one package. A plant's key is the subject of its commit."""

    name: str
    # A script that every plant changes.
    script: str
    files: Callable[[], Files]
    # Files that take harmless commits, each with its share of the commits.
    harmless: Mapping[str, float]
    breaks_build: Edit
    mends_build: Edit
    plants: Mapping[str, Plant]


def planted(project: Project, size: int, plants: Sequence[str], seed: int) -> History:
    """Make about `size` commits between the tags `good` and `bad`, with these plants among them.

    `good` is on a release branch. Every other plant is on a branch that is merged later, and two
    commits that do not build stand apart from the plants.
    """
    draw, history = random.Random(seed), History(project.files())
    paths, shares = zip(*project.harmless.items(), strict=True)
    numbers = itertools.count()

    def harmless(count: int, on: str = "main") -> None:
        for path in draw.choices(paths, shares, k=count):
            number = next(numbers)
            line = f"int note_{seed}_{number};\n" if path.endswith(".c") else f"# {seed} {number}\n"
            history.commit(f"Add note {number}", append(path, line), on=on)

    def broken() -> None:
        history.commit("Break the build", project.breaks_build)
        harmless(1)
        history.commit("Mend the build", project.mends_build)

    def plant(subject: str, on_branch: bool) -> None:
        edits = [project.plants[subject].edit] if plants else []
        if not on_branch:
            return history.commit(subject, *edits)
        name = f"topic-{next(numbers)}"
        history.branch(name)
        harmless(1, name)
        history.commit(subject, *edits, on=name)
        harmless(1, name)
        harmless(1)
        history.merge(name)

    history.branch("release")
    history.commit("Write the release notes", append("docs/released.txt", "Fixes.\n"), on="release")
    history.tag("good", "release")
    subjects = plants or ["Change nothing"]
    steps: list[Callable[[], None]] = [broken]
    steps += [partial(plant, s, (n + seed) % 2 == 0) for n, s in enumerate(subjects)]
    draw.shuffle(steps)
    spare = max(0, size - 3 - 3 * len(subjects))
    cuts = [0, *sorted(draw.randint(0, spare) for _ in steps), spare]
    steps.append(partial(history.tag, "bad"))
    for step, (start, end) in zip(steps, itertools.pairwise(cuts), strict=True):
        harmless(end - start)
        step()
    return history
