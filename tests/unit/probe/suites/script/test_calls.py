"""Finding a script's run(), and what each call of it does and keeps."""

import sys

import pytest

from harness.probe.outputs import lazy, values
from harness.probe.outputs import stages as outputs
from harness.probe.protocol.failures import Failure
from harness.probe.suites import script
from harness.probe.timing import growth


@pytest.mark.parametrize(
    "code",
    [
        "(KEPT.append(n) for n in range(3))",
        "{'a': [types.SimpleNamespace(b=map(KEPT.append, range(3)))]}",
        "zip((map(KEPT.append, [n]) for n in range(3)))",
        "async def run():\n    KEPT.extend(range(3))",
        "[(list if next(CALL) == 1 else iter)(map(KEPT.append, range(3)))]",
        "type('Sample', (), {'image': property(lambda _: KEPT.extend(range(3)))})()",
        "async def run():\n    for n in range(3):\n        yield KEPT.append(n)",
    ],
)
def test_every_timed_call_does_its_lazy_work(load, code):
    workload = load(code)
    for _ in range(2):
        workload.run_pass()
    assert sys.modules["__script__"].KEPT == [0, 1, 2] * 2


def test_an_iterator_with_no_end_is_cut_or_not_timed(load, monkeypatch):
    load("map(KEPT.append, itertools.count())").run_pass()
    assert len(sys.modules["__script__"].KEPT) == lazy.MOST_ITEMS + 1
    monkeypatch.setattr(values, "ITEM_SECONDS", -1)
    assert load("itertools.count()").inspect(outputs.Outputs())["untimed"]


@pytest.mark.parametrize(
    "code",
    [
        "from beside_it import run\n",
        "from beside_it import *\n",
        "if B == 0:\n    run = lambda: 7",
        "run = functools.partial(int, '7')\n",
        "globals()['run'] = lambda: 7\n",
        "class Job:\n    def __call__(self):\n        return 7\nrun = Job()",
        "class run(int):\n    def __new__(cls):\n        return 7",
        "@(lambda f: functools.wraps(f)(lambda: f(7)))\ndef run(n):\n    return n",
        "async def run(n=7):\n    return n",
    ],
)
def test_run_may_be_any_callable(load, code):
    found = outputs.Outputs()
    load(code).inspect(found)
    assert found.stage("run")["text"] == "7"


@pytest.mark.parametrize(
    "code",
    [
        "from subprocess import run\n",
        "from subprocess import *\n",
        "from math import *\nopen('left', 'w').close()",
        "for run in range(2):\n    pass",
    ],
)
def test_other_uses_of_the_name_leave_a_plain_script(load, code, tmp_path):
    assert isinstance(load(code), script.UntimedScript)
    assert not list(tmp_path.glob("*/left"))


@pytest.mark.parametrize(
    ("code", "why"), [("run = 3\n", "its type is int"), ("def run(path):\n    pass", "'path'")]
)
def test_a_run_that_cannot_be_called_says_why(load, code, why):
    with pytest.raises(Failure, match=why):
        load(code)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("code", "size"),
    [
        ("KEPT.append(b'x' * (1 << 20 + B))", 1 << 20),
        ("KEPT.append(bytearray(4000))", 4000),
        ("KEPT.append([float(n) for n in range(1000)])", 40_000),
        ("next(CALL) % 64 or KEPT.append(b'x' * (1 << 19 + B))", 1 << 13),
        ("KEPT or KEPT.append(bytearray(1 << 22))", 0),
        ("len(KEPT) < 40 and KEPT.append(bytearray(1 << 17))", 0),
        ("(held := [bytearray(1 << 16)]).append(held)", 0),
    ],
)
def test_growth_is_given_in_bytes_for_each_call(load, monkeypatch, code, size):
    monkeypatch.setattr(growth, "MOST_BYTES", 32 << 20)
    monkeypatch.setattr(growth, "SECONDS", 60)
    monkeypatch.setattr(growth, "MOST_CALLS_IN_PART", 64)
    assert load(code).growth() == pytest.approx(size, rel=0.2)
    sys.modules["__script__"].KEPT.clear()
