"""Run git on the host, with no prompt, and with only the transports that fetch and run nothing."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness.errors import Error
from harness.redaction import redact

_TRANSPORTS = "https:http:ssh:git:file"
# Inside a hook, the first five point at the user's own repository. The rest change which files
# are matched or written.
_FOREIGN = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"),
    *(f"GIT_{kind}_PATHSPECS" for kind in ("LITERAL", "GLOB", "NOGLOB", "ICASE")),
    "GIT_LFS_SKIP_SMUDGE",
)


class GitError(Error):
    """git ended with an error."""


def run_git(
    folder: Path | str,
    *arguments: str,
    stdin: bytes = b"",
    fetches: bool = False,
    settings: Sequence[str] = (),
) -> bytes:
    """Return git's output. Without `fetches` it can reach no remote, even in a partial clone."""
    if not shutil.which("git"):
        raise Error("A source from git needs git, which is not installed.", "Install it.")
    env = {name: value for name, value in os.environ.items() if name not in _FOREIGN}
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
    if fetches:
        env.setdefault("GIT_ALLOW_PROTOCOL", _TRANSPORTS)
    else:
        env |= {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
    options = [word for setting in (*settings, "core.autocrlf=false") for word in ("-c", setting)]
    command = ["git", *options, *arguments]
    done = subprocess.run(command, cwd=folder, env=env, input=stdin, capture_output=True)
    if done.returncode:
        cause = " ".join(redact(done.stderr.decode(errors="replace")).split())[:400]
        verb = next(word for word in arguments if not word.startswith("-"))
        raise GitError(f"git {verb} failed: {cause}", "Check the address and your access.")
    return done.stdout


def git_text(folder: Path | str, *arguments: str, fetches: bool = False) -> str:
    return run_git(folder, *arguments, fetches=fetches).decode(errors="replace").strip()
