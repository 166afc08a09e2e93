"""The private folder through which a command's processes and ours reach each other."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from multiprocessing.connection import Client, Connection, Listener
from typing import Any, Callable, Iterator, TypedDict


class RankReport(TypedDict):
    # The process that ran the script, and the number of such processes.
    pid: int
    ranks: int


class Mailbox:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def write(self, name: str, value: object) -> None:
        descriptor, unfinished = tempfile.mkstemp(dir=self.folder)
        with open(descriptor, "w") as stream:
            json.dump(value, stream)
        os.replace(unfinished, self.path(f"{name}.json"))

    def read(self, name: str) -> Any:
        """Return what was written under this name, or None."""
        with contextlib.suppress(FileNotFoundError), open(self.path(f"{name}.json")) as stream:
            return json.load(stream)
        return None

    def reports(self) -> list[RankReport]:
        names = (name for name in os.listdir(self.folder) if name.startswith("held-"))
        return [self.read(os.path.splitext(name)[0]) for name in names]

    def listen(self, rank: int) -> Listener:
        with self._address(rank) as address:
            return Listener(address, "AF_UNIX")

    def fork_rank(
        self, rank: int, function: Callable[..., object], *arguments: object
    ) -> tuple[int, Connection]:
        """Call `function(connection, *arguments)` in a new fork of a held rank.

        Return the fork's id, which is also that of its process group, and the connection's other
        end. The fork is a child of the cell's worker, and ends when the function does.
        """
        with self._address(rank) as address:
            connection = Client(address, "AF_UNIX")
        connection.send((function, arguments))
        return connection.recv(), connection

    @contextlib.contextmanager
    def _address(self, rank: int) -> Iterator[str]:
        """Yield a short path, since that of a socket can have only about 100 characters."""
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}/rank{rank}"
        finally:
            os.close(descriptor)
