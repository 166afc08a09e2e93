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
from typing import Callable

from ..protocol import wire
from ..protocol.failures import Failure, Skip
from ..protocol.messages import Call
from ..protocol.worker import (
    COPY,
    END_CHILDREN,
    FORK,
    OPEN_PIPES,
    RELAY,
    TAKE_TURNS,
    Fork,
    ForkRequest,
)
from . import dynamo, templates
from .child import Child
from .handover import Handover

# Cases in which these parameters are equal can share a template.
_OF_A_START = ("path", "name", "patched")


def main(imports: str, *preload: str) -> None:
    """Import the modules in `preload`, and serve. With `imports` as "lean", leave out dynamo."""
    streams = wire.take_standard_streams()
    with dynamo.left_out() if imports == "lean" else contextlib.nullcontext():
        _import(preload)
    children: dict[str, Child] = {}
    handover = Handover(children, streams[0])

    # The template of each loader. None if it cannot have one.
    by_loader: dict[str, Child | None] = {}

    def start(how: Fork, template: Child | None = None) -> Child:
        others = filter(None, (*children.values(), *by_loader.values()))
        open_here = [*streams, *(d for child in others for d in child.descriptors)]
        return Child(how, streams[0], open_here + handover.descriptors, template)

    def fork(how: Fork) -> None:
        children[how["child"]] = start(how)

    def copy(how: ForkRequest) -> None:
        fresh = Fork(child=how["child"], checkup=False, fresh=True)
        key = str([how["case"]["folder"], *map(how["case"]["params"].get, _OF_A_START)])
        if key not in by_loader:
            by_loader[key] = _make_template(lambda: start(fresh), how)
        try:
            children[how["child"]] = start(fresh, by_loader[key])
        except Failure:  # The template has died.
            by_loader[key] = None
            fork(fresh)

    def end_children(_: None = None) -> None:
        while children:
            children.popitem()[1].kill()

    server = wire.Server()
    server.on(FORK, fork)
    server.on(COPY, copy)
    server.on(RELAY, lambda it: children[it["child"]].call(it["call"], it["timeout"]))
    server.on(OPEN_PIPES, handover.open)
    server.on(TAKE_TURNS, handover.take_turns)
    server.on(END_CHILDREN, end_children)
    try:
        with contextlib.suppress(BrokenPipeError, wire.HostGone):
            server.serve(*streams)
    finally:
        end_children()
        for template in filter(None, by_loader.values()):
            template.kill()
    os._exit(0)  # An ordinary exit takes a second to unload torch.


def _make_template(start: Callable[[], Child], how: ForkRequest) -> Child | None:
    """Return a process that has called the user's function, or else one that has only imported it.

    Return None if neither can be copied. A failure shows again in the case's own process.
    """
    templates.adopt_orphans()
    for call in (True, False):
        template, prepare = start(), templates.Prepare(case=how["case"], call=call)
        request = Call(name=templates.PREPARE.name, argument=prepare)
        try:
            if template.call(request, how["timeout"]):
                return template
        except wire.HostGone:
            template.kill()
            raise
        except (Failure, Skip):
            template.kill()
            break
        template.kill()
    return None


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
