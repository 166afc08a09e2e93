"""Read a training command: its variables, its Python, its launcher and its script."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError
from harness.redaction import redact_arguments, remember_variables
from harness.suites.references import find_file
from harness.suites.training.command import TrainingCommand

_PYTHON = re.compile(r"python[\d.]*t?")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_MODULE = re.compile(r"[A-Za-z_][\w.]*")
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "fish")
# These are Python programs, but their `run` starts another environment's Python.
_RUNNERS = ("poetry", "pdm", "pipenv", "hatch", "conda", "mamba")
# Each launcher's option for the number of ranks, by the name of its program or of its module.
_LAUNCHERS = {
    "torchrun": "--nproc_per_node",
    "torch.distributed.run": "--nproc_per_node",
    "torch.distributed.launch": "--nproc_per_node",
    "accelerate": "--num_processes",
    "accelerate-launch": "--num_processes",
    "accelerate.commands.launch": "--num_processes",
}
_EXAMPLE = "as in `-- python train.py --data /data`"


def parse_command(words: Sequence[str], folder: Path) -> TrainingCommand:
    """Parse the words after `--`. Nothing is started."""
    redact_arguments(words)  # From here on, their secrets are hidden in every message.
    variables, rest = _without_variables(list(words))
    remember_variables(variables)
    if not rest:
        raise InputError("The command names no program.", f"Give the whole command, {_EXAMPLE}.")
    search_path = variables.get("PATH") or os.environ.get("PATH", os.defpath)
    program = _find_program(rest[0], folder, search_path)
    if _PYTHON.fullmatch(program.name):
        python, arguments = program, rest[1:]
    elif rest[1:2] == ["run"] and program.name in _RUNNERS:
        raise _wrapper_error(list(words), len(words) - len(rest))
    elif own_python := _python_of(program, folder, search_path):
        python, arguments = own_python, [str(program), *rest[1:]]
    else:
        raise _wrapper_error(list(words), len(words) - len(rest))

    start, is_module = _after_options(arguments)
    target = arguments[start]
    launcher: list[str] = []
    ranks_option = _LAUNCHERS.get(target if is_module else Path(target).name)
    if ranks_option:
        start, is_module = _after_launcher(arguments, start + 1, folder)
        launcher, arguments, target = arguments[:start], arguments[start:], arguments[start]
    if is_module:
        path = _module_file(target, folder, variables) or python
        name = target.rpartition(".")[2]
    else:
        path = Path(os.path.normpath(find_file(target, folder, "script")))
        name = path.stem
    return TrainingCommand(
        tuple(words),
        python,
        tuple(launcher),
        tuple(arguments),
        tuple(variables.items()),
        folder,
        path,
        re.sub(r"\W", "_", name),
        ranks_option=ranks_option,
    )


def _without_variables(words: list[str]) -> tuple[dict[str, str | None], list[str]]:
    """Split `env A=b -u C program ...` into the variables and the rest. `env` is optional."""
    variables: dict[str, str | None] = {}
    while words:
        if assignment := _ASSIGNMENT.fullmatch(words[0]):
            variables[assignment[1]] = assignment[2]
        elif words[0] in ("-u", "--unset") and len(words) > 1:
            variables[words.pop(1)] = None
        elif words[0].startswith("-"):
            raise InputError(
                f"The command has the option {words[0]} before its program.",
                "Before the program, give only `env`, NAME=VALUE and -u NAME.",
            )
        elif Path(words[0]).name != "env":
            break
        words.pop(0)
    return variables, words


def _find_program(word: str, folder: Path, search_path: str) -> Path:
    found = shutil.which(folder / word if "/" in word else word, path=search_path)
    if found:
        return Path(os.path.abspath(found))
    if (folder / word).is_file():
        if word.endswith(".sh"):
            raise _shell_error(word)
        raise InputError(f"{word} cannot be run by itself.", f"Write `-- python {word} ...`.")
    if " " in word:
        raise InputError("The command is one word with spaces.", f"Leave out quotes, {_EXAMPLE}.")
    raise InputError(
        f"There is no program '{word}'.",
        "Activate the environment that you train in, or give the program's whole path.",
    )


def _python_of(program: Path, folder: Path, search_path: str) -> Path | None:
    """Return the Python that a program's first line names."""
    with program.open("rb") as stream:
        lines = stream.read(4096).decode(errors="replace").splitlines()
    interpreter = lines[0][2:].split() if lines and lines[0].startswith("#!") else []
    # For a long path or one with spaces, pip and uv write a shell script that runs itself again.
    if interpreter == ["/bin/sh"] and len(lines) > 1 and lines[1].startswith("'''exec'"):
        if "$(" in lines[1]:
            return program.resolve().with_name("python")
        interpreter = shlex.split(lines[1])[1:2]
    for word in interpreter:
        if _PYTHON.fullmatch(Path(word).name):
            return _find_program(word, folder, search_path)
    # pyenv and its like put a shell script in the place of each program.
    if program.name in _LAUNCHERS:
        module = (
            "torch.distributed.run" if "torch" in program.name else "accelerate.commands.launch"
        )
        raise InputError(
            f"{program} does not say which Python it belongs to.",
            f"Start the launcher as `python -m {module}`.",
        )
    if program.name in _SHELLS or any(Path(word).name in _SHELLS for word in interpreter):
        raise _shell_error(program.name)
    return None


def _wrapper_error(words: list[str], position: int) -> InputError:
    """Move a program such as `uv run` or `srun`, which is at `position`, before imgmatrix."""
    cause = f"{words[position]} only starts a program, so imgmatrix cannot tell its Python."
    for start, word in enumerate(words[position + 1 :], position + 1):
        name, is_value = Path(word).name, words[start - 1] in ("-p", "--python")
        is_program = bool(_PYTHON.fullmatch(name)) or name in _LAUNCHERS
        if (is_program and not is_value) or word == "-m" or word.endswith(".py"):
            typed = sys.argv[1:]
            own = typed[: -len(words)] if typed[-len(words) :] == words else ["tune", "--"]
            command = words[start:] if is_program else ["python", *words[start:]]
            line = shlex.join(redact_arguments([*words[:start], "imgmatrix", *own, *command]))
            return InputError(cause, f"Let it start imgmatrix instead:\n{line}")
    return InputError(
        f"{words[position]} is not a Python program, so imgmatrix cannot find its loader.",
        "If it only starts your script, put it before imgmatrix, as in "
        "`uv run imgmatrix tune -- python train.py`.",
    )


def _shell_error(name: str) -> InputError:
    return InputError(
        f"{name} runs a shell script, and imgmatrix could not keep that from training.",
        f"Give the line of it that starts Python, {_EXAMPLE}. Or write `imgmatrix tune --` or "
        "`imgmatrix audit --` before that line, in a copy of the shell script.",
    )


def _after_options(arguments: list[str]) -> tuple[int, bool]:
    """Return the position of Python's script or module, and whether it is a module."""
    position = 0
    while position < len(arguments) and arguments[position].startswith("-"):
        found = re.fullmatch(r"-([^mcWX]*)([mcWX]?)(.*)", arguments[position])
        assert found
        flags, option, value = found.groups()
        if unusable := set(flags) & set("IES"):
            raise InputError(
                f"With -{min(unusable)}, Python would not load imgmatrix.", "Leave that option out."
            )
        if option == "c" or arguments[position] == "-":
            raise InputError("The command has no script.", f"Put its code in a file, {_EXAMPLE}.")
        if option and value:
            arguments[position : position + 1] = [f"-{flags}{option}", value]
        if option == "m" and position + 1 < len(arguments):
            return position + 1, True
        position += 2 if option else 1
    if position >= len(arguments):
        raise InputError("The command names no script.", f"Give the whole command, {_EXAMPLE}.")
    return position, False


def _after_launcher(arguments: list[str], start: int, folder: Path) -> tuple[int, bool]:
    """Return the position of the script or module among a launcher's arguments.

    The launcher's own options are not known here. No value of one is a Python file.
    """
    is_module = False
    for position, word in enumerate(arguments[start:], start):
        is_module = is_module or word in ("-m", "--module")
        if word.startswith("-") or word == "launch":
            continue
        if word.endswith(".py") and not is_module:
            return position, False
        before = arguments[position - 1]
        is_value = before.startswith("-") and "=" not in before and before not in ("-m", "--module")
        if is_module and _MODULE.fullmatch(word):
            if not is_value or _module_file(word, folder, {}):
                return position, True
        elif not is_value and (folder / word).is_file():
            return position, False
    raise InputError(
        "The launcher is given no Python script.",
        "Name it, as in `-- torchrun --nproc-per-node 2 train.py`. Put -m just before a module.",
    )


def _module_file(name: str, folder: Path, variables: dict[str, str | None]) -> Path | None:
    search_path = variables.get("PYTHONPATH", os.environ.get("PYTHONPATH")) or ""
    for entry in ("", *search_path.split(":")):
        module = Path(os.path.normpath(folder / entry), *name.split("."))
        for path in (module / "__main__.py", Path(f"{module}.py")):
            if path.is_file():
                return path
    return None
