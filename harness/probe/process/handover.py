"""Take turns with the workers of other cells. Each wakes the next through a named pipe."""

from __future__ import annotations

import os
import select
import time
from typing import Mapping

from ..protocol import wire
from ..protocol.messages import Reply
from ..protocol.timing import BLOCK
from ..protocol.worker import Pipes, Schedule
from .child import Child


class Handover:
    def __init__(self, children: Mapping[str, Child], host: int) -> None:
        self._children = children
        self._host = host
        self.descriptors: list[int] = []

    def open(self, pipes: Pipes) -> bool:
        """Open the pipes, and tell whether the host's byte arrives. Across a VM it does not."""
        try:
            for path in pipes["paths"]:
                self.descriptors.append(os.open(path, os.O_RDWR | os.O_NONBLOCK))
            self._own = self.descriptors[pipes["own"]]
            return bool(os.read(self._own, 1))
        except OSError:
            return False

    def take_turns(self, schedule: Schedule) -> list[Reply | None]:
        """Run this worker's blocks, each when it is woken. A child that has failed gives None."""
        deadline, usual = time.monotonic() + schedule["seconds"], os.sched_getaffinity(0)
        replies: list[Reply | None] = []
        failed = set()
        # On the CPU of the blocks, which then never sleeps. Waking a virtual CPU is slow.
        os.sched_setaffinity(0, usual.intersection(schedule["cpus"]) or usual)
        for child, following in schedule["steps"]:
            left = deadline - time.monotonic()
            if left < 0 or select.select([self._own, self._host], [], [], left)[0] != [self._own]:
                break
            os.read(self._own, 1)
            reply = None if child in failed else wire.reply(self._block, child, schedule["timeout"])
            if reply and "result" not in reply:
                failed.add(child)
            replies.append(reply)
            if following is not None:
                os.write(self.descriptors[following], b".")
        os.sched_setaffinity(0, usual)
        return replies

    def _block(self, child: str, timeout: float) -> object:
        return self._children[child].call({"name": BLOCK.name, "argument": None}, timeout)
