"""Additions to the made-up runs of synthetic.py: gates, upgrades, shards and shared times."""

from dataclasses import replace

from harness.results import store
from harness.results.kinds import REGRESSIONS
from harness.results.plan import Shard


def finished(maker, gate=REGRESSIONS, complete=True, shard=None, **fields):
    """Store the run with these fields in its plan. A cell named `ID@former` is a former self."""
    plan = maker.finish(complete).plan
    formers = [cell for cell in plan.cells if cell.id.endswith("@former")]
    cells = [cell for cell in plan.cells if cell not in formers]
    fields = {"upgrade": bool(formers), "shard": shard and Shard(*shard), **fields}
    plan = replace(plan, gate=list(gate), cells=cells, formers=formers, **fields)
    store.write_plan(maker.folder, plan, {})
    return store.read(maker.folder)


def shares(maker, cell, timed_in, case, code="code"):
    """Let a cell run the same code as one that is timed already, so that it has no blocks."""
    maker.time(cell, case, 1)
    del maker.times[cell, case]
    maker.case(timed_in, case, "ok", code=code)
    return maker.case(cell, case, "ok", code=code, timed_in=timed_in)
