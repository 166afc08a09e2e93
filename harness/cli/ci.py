"""The command `ci`."""

import json
import re
from pathlib import Path

import click

from harness import __version__
from harness.cli import options, output
from harness.cli.init import noxfile_text
from harness.cli.options import Shared, shared_options
from harness.errors import InputError
from harness.words import count

_FILES = {"github": ".github/workflows/imgmatrix.yml", "gitlab": ".gitlab-ci.yml"}
_BESIDE_GITLABS = "imgmatrix.gitlab-ci.yml"
_RELEASE = f"imgmatrix=={__version__}"
_OURS = "# Written by `imgmatrix ci"


@click.command()
@shared_options
@click.argument("service", type=click.Choice(list(_FILES), case_sensitive=False))
@click.option(
    "--install", metavar="SPEC", help="Where the jobs get imgmatrix: anything that pip installs."
)
@click.option(
    "--shards",
    type=click.IntRange(1),
    metavar="N",
    help="How many jobs measure. The default is the fewest that fit a runner.",
)
@click.option("--schedule", default="17 3 * * *", show_default=True, metavar="CRON", help="In UTC.")
@options.fail_on_option
@options.pre_option
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@options.file_or_print_option(
    help="Where to write, or - to print. The default is where the service looks."
)
def ci(
    shared: Shared,
    service: str,
    install: str | None,
    shards: int | None,
    schedule: str,
    fail_on: tuple[str, ...],
    pre: bool,
    force: bool,
    file: Path | None,
) -> None:
    """Write a nightly workflow that watches new releases. Run it at the repository's root."""
    from harness.ci import workflows
    from harness.packages.locking.lock import read_lock

    matrix = shared.matrix()
    matrix = read_lock(matrix.lock_path).narrow(matrix)
    shards = workflows.count_shards(matrix.cells, matrix.baseline, service, shards)
    noxfile = _noxfile(shared.file)
    workflow = workflows.Workflow(
        service,
        matrix=_from_root(shared.file),
        lock=_from_root(matrix.lock_path),
        noxfile=_from_root(noxfile),
        install=_checked_install((_own_source() or _RELEASE) if install is None else install),
        shards=shards,
        schedule=_checked_schedule(schedule),
        gate=options.gate(fail_on) or options.GATES,
        pre=pre,
        stage=_gitlab_stage(),
    )
    text, file = workflow.text(), file or _usual_file(service)
    files = {} if noxfile.exists() else {noxfile: noxfile_text(shared.file.name)}
    if file != Path("-"):
        if file.exists() and not force and file.read_bytes() != text.encode():
            raise InputError(f"{file} already exists.", "Add --force, or name another with -o.")
        files[file] = text
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")
        output.say(f"Wrote {path}")

    output.say(f"{count(shards, 'job')} will measure, after `pip install {workflow.install}`.")
    if install is None and not _own_source():
        output.say(
            "This imgmatrix came from a file or a folder, and an index may hold another of that "
            "name. Unless yours has this one, give --install its git URL or its path in the jobs."
        )
    if (needed := workflows.largest_gb(matrix.cells, matrix.baseline, shards)) > workflows.DISK_GB:
        output.say(f"A runner may need {needed:.0f} GB of disk, more than the usual ones have.")
    if not any(cell.floats for cell in matrix.cells):
        output.say(f"No axis of {shared.file} floats. To watch Pillow, add pillow==latest.")
    if images := {name for cell in matrix.cells for name in (cell.image, cell.base_image) if name}:
        output.say(f"Add a step to the measuring job that pulls {', '.join(sorted(images))}.")
    if file.name == _BESIDE_GITLABS:
        output.say(f"Add this to your .gitlab-ci.yml:  include: {{local: {file}}}")
    if shared.json:
        output.print_json({"written": list(map(str, files)), "shards": shards, "workflow": text})
    elif file == Path("-"):
        click.echo(text.encode(), nl=False)


def _usual_file(service: str) -> Path:
    file = Path(_FILES[service])
    is_taken = file.exists() and not file.read_bytes().startswith(_OURS.encode())
    return Path(_BESIDE_GITLABS) if service == "gitlab" and is_taken else file


def _gitlab_stage() -> str:
    """GitLab refuses a whole pipeline if one job names a stage that the pipeline does not list."""
    import yaml

    try:
        # This loader takes GitLab's own tags, such as !reference.
        listed = yaml.load(Path(_FILES["gitlab"]).read_bytes(), yaml.BaseLoader)["stages"]
        stages = [name for name in listed if isinstance(name, str) and not name.startswith(".")]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        stages = []
    return stages[0] if stages and "test" not in stages else "test"


def _noxfile(matrix: Path) -> Path:
    """One that has our sessions, or else the first free name for one."""
    names = [matrix.with_name("noxfile.py"), Path("noxfile.py")]
    ours = (path for path in names if path.is_file() and b"def imgmatrix(" in path.read_bytes())
    return next(ours, matrix.with_name("imgmatrix_noxfile.py") if names[0].exists() else names[0])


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
    """Where this imgmatrix was installed from, unless that is a path on this machine."""
    from importlib import metadata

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
        raise InputError(f"{spec!r} is nothing that pip can install.", "Give --install one line.")
    if re.search(r"https?://[^/@\s]+@", spec):
        raise InputError(
            "--install holds a password or a token, which would be committed with the workflow.",
            "Leave it out, and give the jobs their access by a secret, as in a .netrc.",
        )
    return spec.strip()


def _checked_schedule(cron: str) -> str:
    if not re.fullmatch(r"([\w*/,-]+ ){4}[\w*/,-]+", " ".join(cron.split()), re.ASCII):
        raise InputError(f"'{cron}' is not a schedule.", "Write five fields, as in '17 3 * * *'.")
    return " ".join(cron.split())
