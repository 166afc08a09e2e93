"""Choose the files that `ci` writes into a repository, and what to tell the user about them."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import yaml

from harness import __version__
from harness.ci import runners
from harness.ci.starter import noxfile_text
from harness.ci.workflows import Workflow
from harness.errors import InputError
from harness.matrix.model import Matrix
from harness.results.kinds import REGRESSIONS, ChangeKind
from harness.words import count

_FILES = {"github": Path(".github/workflows/imgmatrix.yml"), "gitlab": Path(".gitlab-ci.yml")}
_GITLAB_INCLUDE = Path("imgmatrix.gitlab-ci.yml")
_RELEASE = f"imgmatrix=={__version__}"
_FIRST_WORDS = b"# Written by `imgmatrix ci"


@dataclass(frozen=True)
class Setup:
    """A matrix, and the options of `ci`."""

    matrix: Matrix
    service: str
    install: str | None
    shards: int | None
    schedule: str
    fail_on: Sequence[ChangeKind]
    pre: bool
    force: bool
    file: Path | None

    def workflow(self) -> Workflow:
        matrix = self.matrix
        install = (_own_source() or _RELEASE) if self.install is None else self.install
        return Workflow(
            self.service,
            shards=runners.count_shards(matrix.cells, matrix.baseline, self.service, self.shards),
            matrix=_from_root(matrix.path),
            lock=_from_root(matrix.lock_path),
            noxfile=_from_root(self._noxfile()),
            install=_checked_install(install),
            schedule=_checked_schedule(self.schedule),
            gate=self.fail_on or REGRESSIONS,
            pre=self.pre,
            stage=_gitlab_stage(),
        )

    def write(self, text: str) -> list[Path]:
        """Write the workflow, and a noxfile if there is none. Return what was written."""
        noxfile, file = self._noxfile(), self._target()
        files = {} if noxfile.exists() else {noxfile: noxfile_text(self.matrix.path)}
        if file != Path("-"):
            if file.exists() and not self.force and file.read_bytes() != text.encode():
                raise InputError(f"{file} already exists.", "Add --force, or name another with -o.")
            files[file] = text
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content, encoding="utf-8")
        return list(files)

    def notes(self, workflow: Workflow) -> Iterator[str]:
        """Say what the jobs will do, and what the user must still arrange."""
        matrix, cells, shards = self.matrix, self.matrix.cells, workflow.shards
        yield f"{count(shards, 'job')} will measure, after `pip install {workflow.install}`."
        if self.install is None and not _own_source():
            yield (
                "This imgmatrix came from a file or a folder, and your index may have another "
                "package of that name. Unless it has this one, give --install a git URL or a path."
            )
        if (needed := runners.largest_gb(cells, matrix.baseline, shards)) > runners.DISK_GB:
            yield f"A runner may need {needed:.0f} GB of disk, more than the usual ones have."
        if not any(cell.floats for cell in cells):
            yield f"No axis of {matrix.path} floats. To watch Pillow, add pillow==latest."
        if images := {name for cell in cells for name in (cell.image, cell.base_image) if name}:
            yield f"Add a step to the measuring job that pulls {', '.join(sorted(images))}."
        if (file := self._target()).name == _GITLAB_INCLUDE.name:
            yield f"Add this to your .gitlab-ci.yml:  include: {{local: {file}}}"

    def _noxfile(self) -> Path:
        """Return the noxfile that has imgmatrix's sessions, or else a free name for a new one."""
        usual = self.matrix.path.with_name("noxfile.py")
        for path in (usual, Path("noxfile.py")):
            if path.is_file() and b"def imgmatrix(" in path.read_bytes():
                return path
        return usual.with_name("imgmatrix_noxfile.py") if usual.exists() else usual

    def _target(self) -> Path:
        """Return the workflow's path. A user's own GitLab pipeline gets a file to include."""
        usual = _FILES[self.service]
        is_taken = usual.exists() and not usual.read_bytes().startswith(_FIRST_WORDS)
        return self.file or (_GITLAB_INCLUDE if self.service == "gitlab" and is_taken else usual)


def _gitlab_stage() -> str:
    """Choose a stage that the user's pipeline lists. GitLab refuses a job with any other."""
    try:
        # This loader accepts GitLab's own tags, such as !reference.
        listed = yaml.load(_FILES["gitlab"].read_bytes(), yaml.BaseLoader)["stages"]
        stages = [name for name in listed if isinstance(name, str) and not name.startswith(".")]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        stages = []
    return stages[0] if stages and "test" not in stages else "test"


def _from_root(path: Path) -> str:
    whole = path.parent.resolve() / path.name
    if not whole.is_relative_to(Path.cwd()):
        raise InputError(
            f"{path} is outside this folder, so the jobs would not have it.",
            "Run `imgmatrix ci` at the root of the repository that holds the matrix.",
        )
    text = whole.relative_to(Path.cwd()).as_posix()
    return f"./{text}" if text.startswith("-") else text


def _own_source() -> str | None:
    """Return where this imgmatrix was installed from, or None for a local path."""
    try:
        record = metadata.distribution("imgmatrix").read_text("direct_url.json")
        if record is None:
            return _RELEASE
        origin = json.loads(record)
        return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    except (metadata.PackageNotFoundError, ValueError, KeyError):
        return None


def _checked_install(spec: str) -> str:
    if not spec.strip() or not spec.isprintable():
        raise InputError(f"pip cannot install {spec!r}.", "Give --install one line.")
    if re.search(r"https?://[^/@\s]+@", spec):
        raise InputError(
            "--install contains a password or a token, which would be committed with the workflow.",
            "Leave it out, and give the jobs their access by a secret, as in a .netrc.",
        )
    return spec.strip()


def _checked_schedule(cron: str) -> str:
    if not re.fullmatch(r"([\w*/,-]+ ){4}[\w*/,-]+", " ".join(cron.split()), re.ASCII):
        raise InputError(f"'{cron}' is not a schedule.", "Write five fields, as in '17 3 * * *'.")
    return " ".join(cron.split())
