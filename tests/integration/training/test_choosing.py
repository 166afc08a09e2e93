"""Which loader of a script is taken, and how much of the script runs before that."""

import subprocess

import pytest
from support import ROOT

pytestmark = [pytest.mark.engine, pytest.mark.network]

HEAD = """\
import time, torch
from torch.utils.data import DataLoader
def mark(): print("marked", end=" ")
weight = torch.zeros(1, requires_grad=True)
"""
OPTIMIZER = "optimizer = torch.optim.SGD([weight], 0.1)\n"
SHUFFLED = "loader = DataLoader(range(9), shuffle=True)\n"
PLAIN = "loader = DataLoader(range(9))\n"
OTHER = "other = DataLoader(range(4))\n"
MARKS = "for batch in loader:\n    mark()\n"
TRAINS = f"{MARKS}    weight.sum().backward()\n"
# In each, the loader of 9 samples must be taken before `mark` runs.
SCRIPTS = {
    "no optimizer": SHUFFLED + MARKS,
    "an optimizer that never steps": OPTIMIZER + SHUFFLED + OTHER + MARKS,
    "two that do not shuffle": OPTIMIZER + PLAIN + OTHER + MARKS,
    "two that shuffle": f"{OPTIMIZER}{SHUFFLED}other = DataLoader(range(4), 1, True)\n{TRAINS}",
    "an update by hand": SHUFFLED + TRAINS,
    "an optimizer of another kind": f"{SHUFFLED}{MARKS}    mine.step()\n",
    "a step in a function": f"def update():\n    weight.backward()\n{PLAIN}{MARKS}    update()\n",
    "a step that is switched off": f"if not time: weight.backward()\n{PLAIN}"
    f"{MARKS}    time.sleep(0)\n",
    "epochs": f"if not time: weight.backward()\n{PLAIN}"
    "for epoch in range(2):\n    for batch in loader:\n        mark()\n",
    "next": f"{OPTIMIZER}{PLAIN}batches = iter(loader)\n"
    "while True:\n    next(batches)\n    mark()\n",
    "a generator": f"{OPTIMIZER}{PLAIN}def forever():\n    for batch in loader:\n"
    "        yield batch\nfor batch in forever():\n    mark()\n",
    "only one batch": f"{PLAIN}next(iter(loader))\nmark()\n",
    "only no_grad": f"{PLAIN}with torch.no_grad():\n    list(loader)\nmark()\n",
    "another first": f"{SHUFFLED}{OTHER}for batch in other:\n    time.sleep(0)\n{MARKS}",
    "another first, by its name": "val_loader = DataLoader(range(4))\n"
    f"{PLAIN}for batch in val_loader:\n    pass\n{MARKS}",
    "another before it is made": f"{OTHER}for batch in other:\n    pass\n{SHUFFLED}{MARKS}",
    "a mean first": "sum(batch for batch in DataLoader(range(4), shuffle=True))\n"
    f"{OPTIMIZER}{SHUFFLED}{TRAINS}",
    "a mean and a deviation first": f"{OTHER}for batch in other:\n    pass\n"
    f"for batch in other:\n    pass\n{OPTIMIZER}{PLAIN}{TRAINS}",
}
# The sign that another loader trains is wrong here.
MISLEADING = (
    f"{PLAIN}unused = DataLoader(range(4), shuffle=True)\n"
    "while True:\n    list(loader)\n    mark()\n"
)


@pytest.fixture(scope="module")
def printed(python, tmp_path_factory):
    folder, scripts = tmp_path_factory.mktemp("scripts"), {**SCRIPTS, "misleading": MISLEADING}
    for name, body in scripts.items():
        (folder / name).write_text(HEAD + body)
    command = [python, "-B", ROOT / "tests/in_cell/chosen_loaders.py", *scripts]
    variables = {"PYTHONPATH": str(ROOT)}
    output = subprocess.check_output(command, cwd=folder, env=variables, text=True, timeout=600)
    return dict(zip(scripts, output.splitlines(), strict=True))


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_training_loader_is_taken_before_its_loop_runs(printed, name):
    assert printed[name] == "9"


def test_a_script_that_was_let_through_stops_at_its_second_epoch(printed):
    assert printed["misleading"] == "marked 9"
