"""Run the `imgmatrix` command, and turn each error into a message and an exit status.

Each command imports what it needs when it runs, so that `list` and `--help` start quickly.
"""

import atexit
import contextlib
import errno
import gc
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

import click

from harness import __version__, redaction
from harness.cli import (
    bisect,
    cells,
    check,
    doctor,
    explain,
    output,
    project,
    reports,
    run,
    tune,
    upgrade,
)
from harness.cli.options import Shared, shared_options
from harness.errors import Error, InputError

if TYPE_CHECKING:
    from harness.commands.documents import ErrorDocument

INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="imgmatrix")
@shared_options
def imgmatrix(shared: Shared) -> None:
    """Compare the speed and pixels of Pillow, Pillow-SIMD, libjpeg and torch combinations.

    Start with `imgmatrix init --from requirements.txt`, then `imgmatrix run`.
    """


for module in (project, cells, run, upgrade, tune, reports, bisect, explain, doctor, check):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            imgmatrix.add_command(command)


def main() -> NoReturn:
    # A CI service cancels a job with SIGTERM, which must clean up as Ctrl-C does.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    status = Error.exit_status
    # Registered first, so that it runs after every other exit handler.
    atexit.register(lambda: _leave_early(status))
    sys.stderr = redaction.RedactingStream(sys.stderr)
    status = dispatch(sys.argv[1:])
    sys.exit(status)


def _leave_early(status: int) -> None:
    """Shorten Python's shutdown, or skip it."""
    # Its last collection would walk every object, which is a tenth of the time of `list`.
    gc.freeze()
    # A thread of rattler can abort the process during the shutdown.
    if "rattler" in sys.modules:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(status)


def dispatch(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    redaction.reset()
    try:
        return int(imgmatrix.main(arguments, "imgmatrix", standalone_mode=False) or 0)
    except (KeyboardInterrupt, click.Abort):
        error = Error("Interrupted.")
        error.exit_status = INTERRUPTED
    except click.exceptions.NoArgsIsHelpError as problem:
        error = InputError("Name a command.", problem.format_message())
    except click.UsageError as problem:
        path = problem.ctx.command_path if problem.ctx else "imgmatrix"
        error = InputError(problem.format_message(), f"See `{path} --help`.")
    except Error as problem:
        error = problem
    except OSError as problem:
        error = _from_system(problem)
    except Exception as problem:
        output.say(traceback.format_exc().rstrip())
        error = Error(
            f"This is a bug in imgmatrix: {problem!r}", "Please report it with the traceback above."
        )
    output.say(f"error: {error}")
    if "--json" in arguments:
        document: ErrorDocument = {"error": {"message": str(error)}}
        output.print_json(document)
    return error.exit_status


def _from_system(problem: OSError) -> Error:
    place = f" at {os.fsdecode(problem.filename)}" if problem.filename else ""
    if problem.errno in (errno.ENOSPC, errno.EDQUOT):
        return Error(f"The disk is full{place}.", "Free some space, or run `imgmatrix prune`.")
    if problem.filename:
        return Error(f"{problem.strerror}{place}.", "Check that path and its permissions.")
    return Error(str(problem), "Check that the engine is still running, and try again.")
