"""Unit tests start no process and use no network. One that tries to do so fails."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout

import pytest
from support import Project

from harness.cli.main import dispatch

# The names that Python gives these actions in its audit events.
FORBIDDEN_EVENTS = {
    "os.exec",
    "os.fork",
    "os.forkpty",
    "os.posix_spawn",
    "os.system",
    "socket.connect",
    "socket.getaddrinfo",
    "subprocess.Popen",
}


class Guard:
    """An audit hook. Python cannot remove a hook, so it is switched off between unit tests."""

    def __init__(self):
        self.active, self.attempts = False, []

    def __call__(self, event, arguments):
        if self.active and event in FORBIDDEN_EVENTS:
            self.attempts.append(f"{event}{arguments[:2]}")
            raise RuntimeError(f"{event} is not allowed in a unit test")


GUARD = Guard()
sys.addaudithook(GUARD)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Fail the test after a forbidden action, even if the code under test caught the error."""
    GUARD.active, GUARD.attempts = True, []
    try:
        return (yield)
    finally:
        GUARD.active = False
        if GUARD.attempts:
            pytest.fail(
                f"A unit test may not start a process or use the network: {GUARD.attempts[0]}. "
                "Move the test to tests/integration/."
            )


pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call


@pytest.fixture(autouse=True)
def no_trial_of_confinement(monkeypatch):
    """The trial starts a process, and no unit test runs a case."""
    monkeypatch.setattr("harness.engines.choose.mechanism", lambda: None)


class InProcessProject(Project):
    """A project whose commands run in the process of the test."""

    def execute(self, *arguments, env=None, engine=True):
        # Some commands write bytes to the stream's buffer.
        out, errors = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(errors):
            patch.chdir(self.folder)
            for name, value in (env or {}).items():
                if value is None:
                    patch.delenv(name, raising=False)
                else:
                    patch.setenv(name, os.fspath(value))
            status = dispatch(self.command_line(arguments, engine))
        out.seek(0)
        return subprocess.CompletedProcess(arguments, status, out.read(), errors.getvalue())


@pytest.fixture
def project(tmp_path):
    return InProcessProject(tmp_path, "local")
