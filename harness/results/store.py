"""Find, read and write a run's folder: `plan.json`, `events.jsonl`, `outputs/` and its locks."""

import itertools
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path

from harness import stored_formats
from harness.errors import DamagedFileError, InputError
from harness.packages.cache import write_atomically
from harness.redaction import redact_json
from harness.results.events import Event
from harness.results.kinds import Status
from harness.results.plan import Plan
from harness.results.run import Run

PLAN, EVENTS, LOCK, FORMER_LOCK = "plan.json", "events.jsonl", "matrix.lock", "former.lock"


def write_plan(folder: Path, plan: Plan, locks: Mapping[str, str]) -> None:
    """Write each lock under its file name. Write the plan last, since it marks a run's folder."""
    for name, text in locks.items():
        write_atomically(folder / name, text.encode())
    stored = {"format": plan.format, **asdict(plan)}
    write_atomically(folder / PLAN, json.dumps(stored, indent=1).encode())


def redacted(event: Event) -> Event:
    """Hide an event's secrets. Outputs are compared by the hashes that the cell took before."""
    return event if event["event"] == "block" else redact_json(event)


def event_line(event: Event) -> bytes:
    return json.dumps(event, separators=(",", ":")).encode() + b"\n"


def holds_run(folder: Path) -> bool:
    return (folder / PLAN).is_file()


def has_events(folder: Path) -> bool:
    return (folder / EVENTS).is_file() and (folder / EVENTS).stat().st_size > 0


def check_free(folder: Path) -> None:
    """Refuse a folder in which a new run would overwrite anything but a run with no results."""
    if (folder / EVENTS).is_file() and not has_events(folder):
        return  # A run makes this file first, so all else here is left from a start that failed.
    if holds_run(folder):
        advice = "Give -o a new folder, or add --resume to finish that run."
        raise InputError(f"{folder} already holds a run.", advice)
    taken = [name for name in (EVENTS, LOCK, FORMER_LOCK) if (folder / name).exists()]
    if taken or folder.is_file():
        what = f"holds a {taken[0]}" if taken else "is a file"
        raise InputError(f"{folder} already {what}.", "Give -o a new folder.")


def new_folder(results: Path, created: str) -> Path:
    name = created[:19].replace(":", "")
    for number in itertools.count(1):
        folder = results / (name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        return folder
    raise AssertionError


def runs_in(results: Path) -> list[Path]:
    """Return the folders of the runs, from the oldest to the newest."""
    folders = [plan.parent for plan in results.glob(f"*/{PLAN}")]
    return sorted(folders, key=lambda folder: (_created(folder / PLAN), folder.name))


def find(path: Path) -> Path:
    """Return the run at `path` or, in a folder of runs, the latest one that has results."""
    folder = path.parent if path.name in (PLAN, EVENTS) else path
    if holds_run(folder):
        return folder
    runs = runs_in(folder)
    if not runs:
        raise InputError(
            f"There is no run in {folder}.", "Make one with `imgmatrix run`, or name its folder."
        )
    return next(filter(has_events, reversed(runs)), runs[-1])


def _created(plan: Path) -> str:
    """Read the time from the plan, because copies and checkouts change the times of files."""
    try:
        return str(json.loads(plan.read_bytes())["created"])
    except (OSError, ValueError, KeyError, TypeError):
        return ""


def read(path: Path) -> Run:
    folder = find(path)
    run = Run(folder, read_plan(folder))

    def apply(event: Event) -> None:
        stored_formats.migrate_event(event)
        run.apply(event)

    read_events(folder, apply)
    run.restore_failures()
    return run


def read_plan(folder: Path) -> Plan:
    try:
        plan = stored_formats.RUN.read_as(folder / PLAN, Plan)
    except OSError as error:
        cause = f"Cannot read {folder / PLAN}: {error}"
        raise DamagedFileError(cause, stored_formats.RUN.if_damaged) from None
    return redact_json(plan)  # An older release may have stored a secret.


def read_locks(folder: Path) -> dict[str, str]:
    """Return the text of each lock by its file name, without a secret that an older one holds."""
    from harness.packages.lock.file import read_lock  # Slow to import.

    names = (name for name in (LOCK, FORMER_LOCK) if (folder / name).exists())
    return {name: read_lock(folder / name).text() for name in names}


def read_events(folder: Path, accept: Callable[[Event], None]) -> None:
    """Pass each event to `accept`, not migrated. Skip an incomplete last line, left by a crash.

    pydantic only parses them. Checking each of half a million blocks would take too long.
    """
    from pydantic_core import from_json

    event: Event
    number = 0
    try:
        with (folder / EVENTS).open(encoding="utf-8", errors="replace") as lines:
            for number, line in enumerate(lines, 1):  # noqa: B007
                if not line.endswith("\n") or line.isspace():
                    continue
                try:
                    event = from_json(line)
                except ValueError:
                    # The fast parser refuses a lone surrogate, which a script's output may hold.
                    event = json.loads(line)
                if event["event"] == "block":
                    accept(event)
                    continue
                if event["event"] == "cell" or event["event"] == "case":
                    event["status"] = Status(event["status"])
                accept(redacted(event))
    except (OSError, *stored_formats.SHAPE_ERRORS) as error:
        damage = stored_formats.describe_damage(error)
        cause = f"{folder / EVENTS}:{number}: the run is damaged: {damage}"
        raise DamagedFileError(cause, stored_formats.RUN.if_damaged) from None
