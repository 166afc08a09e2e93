"""The guard that keeps processes and the network out of the unit tests."""

import shutil
import subprocess
import sys

from support import ROOT

UNIT_TESTS = """
    import contextlib, socket, subprocess, sys
    import pytest

    @pytest.fixture(scope="module")
    def process():
        subprocess.run([sys.executable, "-V"])

    def test_process():
        subprocess.run([sys.executable, "-V"])

    def test_caught():
        with contextlib.suppress(Exception):
            subprocess.run([sys.executable, "-V"])

    def test_fixture(process):
        pass

    def test_connection():
        with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as client:
            client.connect(server.getsockname())

    def test_in_process(project):
        project.run("init")
"""
OTHER_TESTS = """
    import subprocess, sys

    def test_process():
        subprocess.run([sys.executable, "-V"], check=True)
"""


def test_only_unit_tests_fail_for_a_process_or_a_connection(project):
    project.write("unit/test_inside.py", UNIT_TESTS)
    project.write("wider/test_outside.py", OTHER_TESTS)
    project.write("pytest.ini", f"[pytest]\npythonpath = '{ROOT}' '{ROOT / 'tests'}'")
    shutil.copy(ROOT / "tests/unit/conftest.py", project.folder / "unit")
    command = [sys.executable, "-m", "pytest", "-v"]
    shown = subprocess.run(command, cwd=project.folder, capture_output=True, text=True).stdout
    for outcome in (
        "inside.py::test_process FAILED",
        "inside.py::test_caught FAILED",
        "inside.py::test_fixture ERROR",
        "inside.py::test_connection FAILED",
        "inside.py::test_in_process PASSED",
        "outside.py::test_process PASSED",
    ):
        assert outcome in shown
    assert "Move the test to tests/integration/" in shown
