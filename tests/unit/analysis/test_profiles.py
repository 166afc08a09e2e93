"""From py-spy's samples to the functions that moved, and to the flame graph."""

import random

import pytest

from harness.analysis.timing import profiles
from harness.commands.searches.text import page_opening
from harness.probe.timing import sampling
from harness.probe.timing.sampling import Frame, summarize
from harness.report import flame, page
from harness.report.layout.blocks import Paragraph

PYTHON = "/opt/stack/lib/python3.11"
SITE = f"{PYTHON}/site-packages"
RUN = [Frame("_sampled", sampling.__file__), Frame("run", "/tmp/case-1/job.py")]


def stacks(main, others=()):
    found = summarize(main, others, 1)["stacks"]
    return {" > ".join(name for name, _ in s["frames"]): s["samples"][0] for s in found}


def test_time_in_python_itself_goes_to_the_caller():
    slow = [*RUN, Frame("slow", f"{SITE}/lib/a.py")]
    samples = [
        [*slow, Frame("slow.<locals>.<genexpr>", f"{SITE}/lib/a.py")],
        [*slow, Frame("deepcopy", f"{PYTHON}/copy.py")],
        [*slow, Frame("time_sleep", "/lib/libpython3.11.so.1.0"), Frame("x", "/lib64/libc.so.6")],
        [*slow, Frame("0x7f", "[vdso]")],
        [RUN[0], Frame("lay_out", sampling.__file__.replace("sampling", "heap"))],
    ]
    (stack,) = summarize(samples, (), 1)["stacks"]
    assert stack == {"frames": [("run", "job.py"), ("slow", "lib/a.py")], "samples": [4]}


@pytest.mark.parametrize(
    ("frame", "named"),
    [
        (Frame("0x7f01", "/a/libjpeg-6dc8d115.so.62.4.0"), ("libjpeg.so", "libjpeg.so")),
        (Frame("f.isra.0", "/a/_imaging.cpython-311-x86_64-linux-gnu.so"), ("f", "_imaging.so")),
        (Frame("gemm", "/a/libmkl_rt.so.2"), ("gemm", "libmkl_rt.so")),
        (Frame("cv::resize", "/a/cv2.abi3.so"), ("cv::resize", "cv2.so")),
    ],
)
def test_a_native_function_has_one_name_in_every_build(frame, named):
    assert summarize([[*RUN, frame]], (), 1)["stacks"][0]["frames"][-1] == named


def test_time_spent_waiting_for_workers_is_theirs():
    wait = Frame("wait", f"{PYTHON}/threading.py")
    worker = [[Frame("load", "/a/job.py")]] * 6 + [[Frame("crop", "/a/job.py")]] * 2 + [[wait]] * 9
    assert stacks([[*RUN, wait]] * 4 + [RUN], [worker]) == {"run": 1, "load": 3, "crop": 1}
    assert stacks([[*RUN, wait]] * 4, [[[wait]]]) == {"run": 4}


def profile(times, draw, stripped=(), burst=1):
    """Sample functions by their times. With `burst`, that many samples in a row are the same."""
    periods = [draw.choices(list(times), list(times.values()), k=200 // burst) for _ in range(10)]
    frames = {name: [("run", "job.py"), (name, "lib.so")] for name in times}
    found = [{"frames": frames[n], "samples": [burst * p.count(n) for p in periods]} for n in times]
    return {"stacks": found, "stripped": list(stripped)}


def compare(before, after, seed=0, **options):
    draw = random.Random(seed)
    taken = profile(before, draw), profile(after, draw, **options)
    return profiles.sides(taken, (sum(before.values()), sum(after.values())))


def test_a_second_profile_finds_what_bursts_hid_in_the_first():
    times, found = ({"a": 4, "b": 4}, {"a": 4, "b": 4, "new": 1.5}), [0, 0]
    for draw in map(random.Random, range(20)):
        first, second = ([profile(each, draw, burst=50) for each in times] for _ in range(2))
        for place, taken in enumerate((first, list(map(profiles.joined, first, second)))):
            moved = profiles.moved_functions(*profiles.sides(taken, (8, 9.5)), 0.01)
            found[place] += [row["function"] for row in moved] == ["new"]
    assert found[0] + 5 <= found[1]


def test_functions_come_in_seconds_with_the_largest_change_first():
    sides = compare({"same": 4, "less": 4, "more": 2}, {"same": 4, "less": 1, "more": 4, "new": 6})
    moved = profiles.moved_functions(*sides, 0.01)
    assert [row["function"] for row in moved] == ["new", "less", "more"]
    assert (moved[0]["before"], moved[0]["after"]) == (0, pytest.approx(6, rel=0.1))


@pytest.mark.parametrize("burst", [1, 10])
def test_noise_moves_hardly_any_function(burst):
    times = {f"f{number}": 1 + number for number in range(12)}
    runs = [compare(times, times, seed, burst=burst) for seed in range(50)]
    assert sum(bool(profiles.moved_functions(*sides, 0)) for sides in runs) <= 2


def test_a_library_that_is_stripped_on_one_side_is_one_function_on_both():
    sides = compare({"a": 1, "b": 1}, {"a": 1, "lib.so": 5}, stripped=["lib.so"])
    assert profiles.moved_functions(*sides, 0) == [
        {"function": "lib.so", "library": "lib.so", "before": 2, "after": 6}
    ]


def test_the_flame_graphs_share_a_scale_and_keep_names_as_text():
    sides = compare({"same": 2}, {"same": 2, "<new>": 2})
    boxes, moved = profiles.flame(*sides), profiles.moved_functions(*sides, 0)
    before, after = (
        {it.box["function"]: it for it in flame.place(boxes, moved, side)}
        for side in ("before", "after")
    )
    assert (before["run"].width, after["run"].width) == pytest.approx((50, 100))
    assert after["same"].left == pytest.approx(after["<new>"].width)
    assert (after["<new>"].colour, after["same"].colour) == ("slower3", "plain")

    change = {"why": moved, "flame": boxes, "compared": ["a", "b"]}
    result = {"case": "job", "command": "imgmatrix", "changes": [change]}
    values = {"result": result, "opening": page_opening(["<b>"], "x"), "whole": {}, "drawn": {}}
    text = page.fill("harness.commands.searches", "search.html", **values)
    assert "&lt;new&gt;</i>" in text
    assert "<new>" not in text
    assert flame.moved_functions([]) == Paragraph("No function moved beyond noise.")
