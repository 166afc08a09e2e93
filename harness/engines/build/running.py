"""Run a build's script in a toolchain or a stack, and keep its log."""

from dataclasses import replace
from pathlib import Path

from harness.engines.host import tool_error
from harness.engines.process import describe_exit
from harness.engines.target import Launch, Target
from harness.errors import BuildError
from harness.redaction import redact

SILENCE_SECONDS = 900
TAIL_LINES = 12


def run_build(target: Target, launch: Launch, log: Path, title: str) -> None:
    """Run the script. If it fails, raise a `BuildError` with `title` and the end of the log."""
    if (status := _run_logged(target, replace(launch, offline=True), log)) != 0:
        raise failed_build(f"{title} {describe_exit(status)}", log)


def failed_build(what: str, log: Path) -> BuildError:
    lines = [line for line in log.read_text(errors="replace").splitlines() if line.strip()]
    # With compilers in parallel, the message that matters may be far from the end.
    first_error = [line for line in lines[:-TAIL_LINES] if " error: " in line][:1]
    tail = "\n".join(f"  {line[:300]}" for line in first_error + lines[-TAIL_LINES:])
    return tool_error(f"{what}.\nIts last lines:\n", tail, f"The whole log is at {log}")


def _run_logged(target: Target, launch: Launch, log: Path) -> int | None:
    with target.start(launch) as process, log.open("w", 1, "utf-8") as out:
        try:
            while (line := process.read_line(SILENCE_SECONDS)) is not None:
                out.write(redact(line.decode(errors="replace")) + "\n")
        except TimeoutError:
            return None
        status = process.wait(30)
        out.write(redact(process.error_tail))
        return status
