"""Make git repositories of the tests' own."""

import subprocess


def git(folder, *words):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.test"]
    command = ["git", *who, "-c", "protocol.file.allow=always", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder):
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message=change")


def state(folder):
    """The content and the time of each file, those of .git included."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}
