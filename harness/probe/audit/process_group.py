"""Make a process a rank: set torchrun's variables, and join a gloo group on loopback."""

from __future__ import annotations

import datetime
import os
import re
from typing import Any

from ..timing.seeds import when_imported

_TIMEOUT = datetime.timedelta(minutes=10)
_MISSED = re.compile(r"process.group|RANK|WORLD_SIZE|MASTER_(ADDR|PORT)", re.IGNORECASE)
_originals: list[Any] = []


def is_missed(reason: str) -> bool:
    """Tell whether an error says that the code needs a process group, or a launcher's variables."""
    return bool(_MISSED.search(reason))


def take_over() -> None:
    """Replace init_process_group, so that the user's own call finds the group ready."""

    def replace(torch: Any) -> None:
        distributed = torch.distributed
        if _originals or not distributed.is_available():
            return
        _originals.append(distributed.init_process_group)

        def init_process_group(*_: Any, **__: Any) -> None:
            if not distributed.is_initialized():
                raise RuntimeError("The process group is made by the audit, in each rank.")

        for module in (distributed, distributed.distributed_c10d):
            module.init_process_group = init_process_group

    when_imported("torch", replace)


def join(rank: int, ranks: int, store: str) -> None:
    """Join now, or when torch is imported. The ranks find each other through the file `store`."""
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(ranks),
        LOCAL_WORLD_SIZE=str(ranks),
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT="29500",
        # Otherwise gloo looks up the host's name, which has no address in a container.
        GLOO_SOCKET_IFNAME="lo",
    )

    def start(torch: Any) -> None:
        if _originals:
            shared = torch.distributed.FileStore(store, ranks)
            _originals[0]("gloo", store=shared, rank=rank, world_size=ranks, timeout=_TIMEOUT)

    when_imported("torch", start)
