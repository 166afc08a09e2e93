"""`--verbose`: every command has it, and it logs to standard error without credentials."""

import logging

import pytest

from harness.cli.main import imgmatrix
from harness.cli.verbose import _log_subprocess, start_logging
from harness.redaction import remember_variables

LOGGER = logging.getLogger("harness")


@pytest.fixture(autouse=True)
def quiet_afterwards():
    yield
    LOGGER.setLevel(logging.NOTSET)


@pytest.mark.parametrize("flag", ["-v", "--verbose"])
@pytest.mark.parametrize("name", sorted(imgmatrix.commands))
def test_every_command_takes_it_before_or_after_its_name(project, monkeypatch, name, flag):
    monkeypatch.setattr(imgmatrix.commands[name], "callback", lambda **given: 0)
    required = {
        "audit": ["a"],
        "bisect": ["pillow", "--good", "1", "--bad", "2"],
        "ci": ["github"],
        "compare": ["a", "b"],
        "explain": ["a", "b"],
        "export": ["a"],
        "merge": ["a"],
        "share": ["a", "-o", "b"],
        "shell": ["a"],
        "tune": ["a"],
        "upgrade": ["a"],
    }.get(name, [])
    for words, verbose in (([name], False), ([flag, name], True), ([name, flag], True)):
        LOGGER.setLevel(logging.WARNING)
        project.run(*words, *required)
        assert LOGGER.isEnabledFor(logging.DEBUG) == verbose


def test_a_line_is_logged_once_to_standard_error_without_credentials(capsys):
    start_logging()
    start_logging()
    logging.getLogger("harness.any").debug("get %s", "https://me:secret@index.test/t/token/a.whl")
    out, errors = capsys.readouterr()
    assert out == ""
    assert errors[9:] == "harness.any: get https://***@index.test/t/***/a.whl\n"


def test_a_subprocess_is_logged_without_its_secrets(capsys):
    start_logging()
    remember_variables({"KEY": "one two"})
    words = ["tool", "--env=KEY=one two", "https://me:three@index.test/x?key=four", b"a b"]
    _log_subprocess("subprocess.Popen", ("tool", words, None, {"OTHER": "five"}))
    logged = "start tool '--env=KEY=***' 'https://***@index.test/x?***' 'a b'\n"
    assert capsys.readouterr().err[9:] == f"harness.subprocess: {logged}"
