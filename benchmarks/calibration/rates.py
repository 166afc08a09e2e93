"""How often verdicts and intervals are right."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, median
from typing import Any

from benchmarks.calibration.setting import TORCH_CELL, WORKLOADS, Setting, comparisons, true_ratio
from benchmarks.common import Scorecard
from harness.results import store

Result = dict[str, Any]

# The baseline, then cells that do the same work, 5% more and 10% more. Runs with no planted cell
# are among them, because the correction for many comparisons acts differently on those.
MIXED = (20, 20, 20, 21, 21, 22)
MIXED_TOO = (20, 20, 20, 21, 22, 22)
IDENTICAL = (20,) * 6
CYCLE = (IDENTICAL, MIXED, IDENTICAL, MIXED_TOO, IDENTICAL, IDENTICAL)

# Cells of the default matrix that differ only in Pillow, and the default cases that do not use it.
OTHER_PILLOWS = {
    "axes": {
        "torch": "2.13.0",
        "pillow": ["pillow==12.1.1", "pillow-simd==12.1.1.post0"],
        "jpeg": ["libjpeg-turbo==2.1.4", "libjpeg-turbo==3.2.0"],
    },
    "include": [{"pillow": "pillow==13.0.0", "jpeg": "bundled"}],
}
WITHOUT_PILLOW = (
    *(f"transforms/{name}/500to224/t1" for name in ("read-image", "read-image-jit", "v2-uint8")),
    "transforms/read-image/64to224/t1",
    "transforms/decode-torchvision/500",
)


def planted(card: Scorecard, setting: Setting, runs: int) -> None:
    found: list[Result] = []
    walls, spreads = [], []
    for number in range(runs):
        setting.planted(CYCLE[number % len(CYCLE)], WORKLOADS)
        results, seconds = setting.run("--threshold", "3%", "--budget", "120s")
        found += comparisons(results)
        walls.append(seconds)
        spreads += setting.block_spreads()
    by_truth = {ratio: [r for r in found if true_ratio(r) == ratio] for ratio in (1, 1.05, 1.1)}
    _rate(card, "identical cells called faster or slower", by_truth[1], _alarm, most=1)
    _rate(card, "identical cells called same", by_truth[1], _called("same"), least=80)
    _rate(card, "95% intervals that hold the true ratio", found, _holds_truth, least=90)
    _rate(card, "a planted 5% called slower", by_truth[1.05], _called("slower"), least=90)
    _rate(card, "a planted 10% called slower", by_truth[1.1], _called("slower"), least=99)
    card.check("RMS error of the ratio", rms([r["ratio"] / true_ratio(r) for r in found]), "%")
    card.check("the machine's own noise: spread of one cell's blocks", 100 * median(spreads), "%")
    card.check("mean time of a run of six cells by five cases", fmean(walls), "s")


def torch_cases(card: Scorecard, setting: Setting, runs: int) -> None:
    """The default run's cases, threshold and budget, on identical cells with torch."""
    found: list[Result] = []
    for _ in range(runs):
        envs = {f"e{index}.20": setting.variables() for index in range(5)}
        setting.write_matrix({"axes": {**TORCH_CELL, "env": envs}})
        found += comparisons(setting.run()[0])
    _rate(card, "default cases: identical cells called faster or slower", found, _alarm, most=1)
    _rate(card, "default cases: identical cells called same", found, _called("same"))
    _rate(card, "default cases: intervals that hold the true ratio", found, _holds_truth, least=90)


def same_code(card: Scorecard, setting: Setting, runs: int) -> None:
    """Time the pairs that a run would not, to show that cells with the same code do not differ."""
    found: list[Result] = []
    for _ in range(runs):
        setting.write_matrix(OTHER_PILLOWS)
        results = setting.run("--measure-all", *(f"--case={c}" for c in WITHOUT_PILLOW))[0]
        events = store.read(setting.folder / "results").cases
        for result in comparisons(results):
            own, other = (events[result[key], result["case"]] for key in ("cell", "against"))
            if own.get("code") and own.get("code") == other.get("code"):
                found.append(result)
    card.check("same code: pairs that were timed anyway", len(found), "", least=1)
    _rate(card, "same code: called faster or slower", found, _alarm, most=1)
    _rate(card, "same code: intervals that hold a ratio of 1", found, _holds_one, least=90)


def rms(errors: Sequence[float]) -> float:
    """In percent, of measured ratios over true ones."""
    return 100 * math.sqrt(fmean(math.log(error) ** 2 for error in errors))


def _rate(
    card: Scorecard,
    what: str,
    results: Sequence[Result],
    test: Callable[[Result], bool],
    **target: float,
) -> None:
    if results:
        hits = sum(map(test, results))
        card.check(f"{what}: {hits} of {len(results)}", 100 * hits / len(results), "%", **target)


def _called(*verdicts: str) -> Callable[[Result], bool]:
    return lambda result: result["verdict"] in verdicts


_alarm = _called("faster", "slower")


def _holds_one(result: Result) -> bool:
    return bool(result["ratio_low"] <= 1 <= result["ratio_high"])


def _holds_truth(result: Result) -> bool:
    return bool(result["ratio_low"] <= true_ratio(result) <= result["ratio_high"])
