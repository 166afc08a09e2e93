"""The long-lived process of a cell. It imports the libraries, and then only forks and relays.

It must never run a torch operation, because its children would then hang in OpenMP.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import sys
import warnings

from . import dynamo, protocol, wire
from .child import Child
from .handover import Handover


def main(imports: str, *preload: str) -> None:
    """Import the modules in `preload`, and serve. With `imports` as "lean", leave out dynamo."""
    streams = wire.take_standard_streams()
    with dynamo.left_out() if imports == "lean" else contextlib.nullcontext():
        _import(preload)
    children: dict[str, Child] = {}
    handover = Handover(children, streams[0])

    def fork(how: protocol.Fork) -> None:
        open_here = [*streams, *(d for child in children.values() for d in child.descriptors)]
        children[how["child"]] = Child(how, streams[0], open_here + handover.descriptors)

    def end_children(_: None = None) -> None:
        while children:
            children.popitem()[1].kill()

    server = wire.Server()
    server.on(protocol.FORK, fork)
    server.on(protocol.RELAY, lambda it: children[it["child"]].call(it["call"], it["timeout"]))
    server.on(protocol.OPEN_PIPES, handover.open)
    server.on(protocol.TAKE_TURNS, handover.take_turns)
    server.on(protocol.END_CHILDREN, end_children)
    try:
        with contextlib.suppress(BrokenPipeError, wire.HostGone):
            server.serve(*streams)
    finally:
        end_children()
    os._exit(0)  # An ordinary exit takes a second to unload torch.


def _import(names: tuple[str, ...]) -> None:
    gc.disable()  # Importing makes many objects and little garbage.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in (*names, ".session"):
            # A failed import fails again in the proof or in the case, which report it.
            with contextlib.suppress(Exception):
                importlib.import_module(name, __package__)
    sys.stdout.flush()
    # Otherwise a full collection in a case would walk, and so copy, all that was imported.
    gc.freeze()
    gc.enable()
