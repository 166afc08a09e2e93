"""What a node has, and what each of its ranks may use of that."""

import math
import os
import shutil
from dataclasses import dataclass
from typing import Self

from harness import words
from harness.engines import host

# The rest is for the model, the page cache and the system.
USABLE_MEMORY = 0.6
SHM = "/dev/shm"


@dataclass(frozen=True)
class TrainingNode:
    ranks: int
    cores: int
    memory_bytes: int
    shm_bytes: int

    @classmethod
    def here(cls, ranks: int) -> Self:
        cores = len(host.cpus())
        if quota := host.cpu_quota():
            cores = min(cores, math.ceil(quota))
        memory = min(host.memory_bytes(), host.memory_limit())
        shm = shutil.disk_usage(SHM).total if os.path.isdir(SHM) else memory
        return cls(ranks, cores, memory, shm)

    @property
    def cores_of_rank(self) -> float:
        return self.cores / self.ranks

    def why_no_room(self, memory_bytes: int, shm_bytes: int) -> str | None:
        """Say what the node lacks if each rank needs this much."""
        who = "it" if self.ranks == 1 else f"{self.ranks} ranks"
        if (needed := self.ranks * shm_bytes) > self.shm_bytes:
            size = words.memory(self.shm_bytes)
            return f"{who} would need {words.memory(needed)} of /dev/shm, which has {size}"
        if (needed := self.ranks * (memory_bytes + shm_bytes)) > USABLE_MEMORY * self.memory_bytes:
            size = words.memory(self.memory_bytes)
            return f"{who} would need {words.memory(needed)} of memory, and {size} are free"
        return None
