"""Turn the failure of a loader into an error with a next step."""

import re
from pathlib import Path

from harness.errors import Error, InputError
from harness.results.events import CaseEvent
from harness.results.run import Run
from harness.suites.sources import LoaderSource
from harness.suites.training.command import TrainingCommand

_NO_FILE = ("FileNotFoundError", "NotADirectoryError")
MOST_FRAMES = 3
MOST_LINES = 12
_OUR_FRAME = re.compile(r"/probe/[\w/]+\.py")
_NO_GPU = re.compile(r"CUDA|NVIDIA")


def run_error(loader: LoaderSource, run: Run, how_to_add: str) -> Error:
    """Say why the run's first case, the loader as it is written, failed in the baseline."""
    cell = run.plan.baseline
    if event := run.cases.get((cell, run.plan.cases[0].id)):
        return loader_error(loader, event, how_to_add, run.plan.engine)
    return Error(f"{cell} cannot run: {run.cell_status(cell).reason}")


def loader_error(
    loader: LoaderSource, event: CaseEvent, how_to_add: str, engine: str
) -> InputError:
    """`how_to_add` says how to get another package into the cell."""
    if isinstance(loader, TrainingCommand):
        return _command_error(loader, event, how_to_add)
    reason, title = str(event.get("reason")), f"{loader.path.name}:{loader.name}"
    if module := event.get("module"):
        return InputError(
            f"{title} imports {module}, which {event['cell']} does not have.",
            f"{how_to_add}\nIf it is your own code, put it beside {loader.path.name}, or name "
            "its folder under `python_path` in a matrix.",
        )
    advice = []
    if reason.startswith(_NO_FILE) and engine == "docker":
        advice.append(
            f"A cell sees only the folder of {loader.path.name} and the path of --data, which "
            f"{loader.name}() gets as its argument. Links that lead out of them do not work. "
            "With --engine local, it sees all your files."
        )
    if _NO_GPU.search(reason):
        advice.append("A cell has no GPU. Let the loader stay on the CPU, as with device='cpu'.")
    traceback = event.get("details") or ""
    if not advice and (frames := re.findall(r'(?m)^ +File ".*(?:\n    .*)?', traceback)):
        # Our own frames say nothing about the user's code.
        own = [frame for frame in frames if not _OUR_FRAME.search(frame)][-MOST_FRAMES:]
        if own:
            advice += ["Its traceback ends with:", *own]
    where = _last_own_line(traceback, loader.path)
    return InputError(f"{title} fails in {event['cell']}{where}: {reason}", "\n".join(advice))


def _command_error(command: TrainingCommand, event: CaseEvent, how_to_add: str) -> InputError:
    details, advice = event.get("details") or "", []
    # The command runs as in the user's shell, so its own words are the best advice.
    output = re.sub(rf'(?m)^ +File ".*{_OUR_FRAME.pattern}".*\n(?:    .*\n)*', "", details)
    lines = output.splitlines()
    if lines:
        advice += ["Its output ends with:", *(f"  {line}" for line in lines[-MOST_LINES:])]
    if event.get("module"):
        advice.append(f"{how_to_add} Or activate the environment that you train in.")
    return InputError(f"`{command}` fails: {event.get('reason')}", "\n".join(advice))


def _last_own_line(traceback: str, file: Path) -> str:
    found = re.findall(rf'File ".*/{re.escape(file.name)}", line (\d+)', traceback)
    return f", at line {found[-1]}" if found else ""
