"""The gate reads memory in several real processes."""

import pytest
from support import events

pytestmark = pytest.mark.engine

SCRIPT = """
    import os
    CALLS = []
    def run():
        CALLS.append(None)
        size = 40_000_000 if len(CALLS) == int(os.environ["SPIKE"]) else 1
        return len(b"x" * size) > 0
"""


def test_a_spike_in_a_later_call_is_a_regression_after_several_processes(project):
    project.matrix("""
        axes: {pillow: pillow==13.0.0, env: {a: {SPIKE: 0}, b: {SPIKE: 30}, c: {SPIKE: -1}}}
        suites: []
        scripts: [spike.py]
    """)
    project.write("spike.py", SCRIPT)
    gate = project.json("run", "--quick", "--fail-on=memory", "-o", "run", status=1)["gate"]
    assert [(row["kind"], row["cell"][-1]) for row in gate["regressions"]] == [("memory", "b")]
    assert gate["unchecked"] == []
    further = {
        event["cell"][-1]: len(event["further_peaks"])
        for event in events(project.folder / "run", "case")
        if "further_peaks" in event
    }
    assert further["b"] >= 4
    assert 2 <= further["c"] < further["b"]
