"""Send the log to standard error, for `--verbose`."""

import logging
import os
import shlex
import sys
from typing import Any

from harness.cli import output
from harness.redaction import redact


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        output.say(self.format(record))


def start_logging() -> None:
    logger, handler = logging.getLogger("harness"), _Handler()
    logger.setLevel(logging.DEBUG)
    if not logger.handlers:
        handler.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s", "%H:%M:%S"))
        logger.addHandler(handler)
        # Python reports every subprocess to this hook, so no caller has to log its own.
        sys.addaudithook(_log_subprocess)


def _log_subprocess(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "subprocess.Popen":
        words = (redact(os.fsdecode(word)) for word in arguments[1])
        logging.getLogger("harness.subprocess").debug("start %s", shlex.join(words))
