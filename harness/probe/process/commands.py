"""The template of a training command. It starts the command once, and has its first rank copied."""

from __future__ import annotations

import os
from multiprocessing.connection import Connection
from typing import Any, Callable, Mapping

from ..training.launching import launch


class CommandTemplate:
    def __init__(self, params: Mapping[str, Any], patience: float) -> None:
        self._mailbox = launch(params, patience)

    def copy(self, descriptors: list[int], serve: Callable[[int, int], object]) -> int:
        """Fork a process that serves on the worker's pipes, and return its id."""
        paths = [f"/proc/{os.getppid()}/fd/{number}" for number in descriptors]
        pid, connection = self._mailbox.fork_rank(0, _serve, paths, serve)
        with connection:
            connection.recv()  # Only now may the worker close its own descriptors.
        return pid


def _serve(connection: Connection, paths: list[str], serve: Callable[[int, int], object]) -> None:
    requests, replies, prints = map(os.open, paths, (os.O_RDONLY, os.O_WRONLY, os.O_WRONLY))
    with connection:
        connection.send(None)
    os.dup2(prints, 1)
    os.dup2(prints, 2)
    serve(requests, replies)
