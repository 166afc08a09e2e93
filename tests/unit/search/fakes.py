"""Made-up trials and releases, so that a search can run without a process or a network."""

import hashlib
import itertools
import math
from types import SimpleNamespace

from harness.analysis.outputs.pixels import PixelComparer
from harness.analysis.timing.ratios import Estimate
from harness.analysis.timing.timings import Timing
from harness.analysis.timing.verdicts import decide
from harness.experiment.builder import BuildResult
from harness.matrix.cells import Cell
from harness.packages.lock.cell_files import AsIsFiles
from harness.probe.protocol.failures import Failure, FailureKind
from harness.progress import Progress
from harness.results.kinds import Status
from harness.search.limits import Limits
from harness.search.sets import applied, between
from harness.search.trials import Setup, Trial, TrialRunner
from harness.suites import Case

CASE = Case("fake/case", "fake", {})
BLOBS = {}


def passes(text="", pixels=None, mib=100):
    arrays = []
    if pixels:
        sha256 = hashlib.sha256(bytes(pixels)).hexdigest()
        BLOBS[sha256] = bytes(pixels)
        types = {"kept_as": "|u1", "dtype": "uint8", "scale": 1.0}
        arrays.append({"sha256": sha256, "shape": [len(pixels)], **types})
    stage = {"name": "run", "arrays": arrays, "text": text, "text_sha256": text}
    return Trial(Status.OK, output=[stage], peak_bytes=mib and mib << 20)


def returns(text, **described):
    """Make the trial of a script, whose output may be opaque, empty or not repeatable."""
    trial = passes(text)
    trial.output[0].update({"calls": 4, "later": [], "files": {}, "empty": False, **described})
    return trial


def fails(reason="ValueError: bad mode", kind=FailureKind.RAISED):
    failure = Failure(reason, kind=kind)
    return Trial(Status.FAILED, reason, None, failure.kind, failure.module)


def setups(count):
    """Make setups whose names are the letters from a, so that they are no versions."""
    return [Setup(name, Cell.of({"env": name})) for name in "abcdefghijklmnopqrstuvwxyz"[:count]]


class FakeTrialRunner(TrialRunner):
    """Asks `execute` for each trial of a setup, and `seconds` for each timing of it.

    `error` is the standard error of every log ratio.
    """

    def __init__(self, execute=None, seconds=None, builds=None, error=0.005, **limits):
        builder = SimpleNamespace(engine=SimpleNamespace(name="fake"), progress=Progress())
        super().__init__(builder, None, None, Limits(**limits))
        self.pixels = PixelComparer(BLOBS.get)
        self.repeats = []
        self._execute = execute or (lambda _: passes())
        self._builds = builds or (lambda _: True)
        self._seconds, self._error = seconds, error

    def _build(self, setup):
        status, reason = (Status.OK, None) if self._builds(setup) else (Status.FAILED, "no build")
        self.built[setup.name] = BuildResult(setup.cell, AsIsFiles(), None, status, reason)
        self.proofs[setup.name] = {}
        return reason

    def _measure(self, verb, setups, cases, *options):
        return None

    def _keep(self, run, setups, cases):
        for setup in setups:
            for case in cases:
                if (setup.name, case.id) not in self._first:
                    self._first[setup.name, case.id] = self._execute(setup)

    def repeat(self, setups, case, times):
        self.repeats.append(times)
        return [[self._execute(setup) for _ in range(times)] for setup in setups]

    def time(self, pair, cases, threshold=None, budget=None, again=False):
        self.run(pair, cases)
        if any(self.first(setup, cases[0]).status != Status.OK for setup in pair):
            return {}
        first, second = map(self._seconds, pair)
        estimate = Estimate(math.log(second / first), 10, self._error, 9)
        decided = decide({case.id: estimate for case in cases}, threshold or self.limits.threshold)
        against = pair[0].cell.id
        return {
            id: Timing(against, "cpu", second, 10, pair[1].cell.id, estimate, d)
            for id, d in decided.items()
        }


class FakeEnvironments:
    """Every package has the releases 1 to 9. `fits` tells which sets their metadata allow."""

    def __init__(self, fits=lambda numbers: True, forces=True):
        self._fits, self._forces, self._pins = fits, forces, {}

    def setup(self, pins):
        name = "".join(f"{name}{version}" for name, version in sorted(pins.items()))
        self._pins[name] = pins
        return Setup(name, Cell.of({"env": name}))

    def numbers(self, setup):
        return _numbers(self._pins[setup.name])

    def solve(self, step, moves):
        """Take at most one other package along, which is all that the tests need."""
        start = applied(step.before, moves)
        others = (name for name in step.moved if name not in moves and name in step.after)
        options = (
            {**start, name: version}
            for name in others
            for version in self.releases(name, step.before[name], step.after[name])
        )
        return next((p for p in itertools.chain([start], options) if self._fits(_numbers(p))), None)

    def force(self, step, moves):
        return applied(step.before, moves) if self._forces else None

    def releases(self, name, first, last):
        return between(list("123456789"), first, last)

    def yanked(self, name):
        return []


def _numbers(pins):
    return {name: int(version) for name, version in pins.items()}


class FakeIndex:
    """Has the releases 1.0 to 9.0 of every package. `has` says which Pythons a release fits."""

    def __init__(self, has=lambda name, version, python: True, yanked=()):
        self._has, self._yanked = has, yanked

    def published(self, name):
        return [f"{major}.0" for major in range(1, 10) if f"{major}.0" not in self._yanked]

    def yanked(self, name):
        return list(self._yanked)

    def named(self, name, version):
        return version

    def matching(self, requirement):
        return list(requirement.specifier.filter(self.published(requirement.name)))

    def pythons(self):
        return ["3.9", "3.10", "3.11", "3.12"]

    def why_not(self, name, version, python, compiled=False, pypi=False):
        return None if self._has(name, version, python) else f"{name} {version} has no wheel"

    def fit_each_other(self, torch, torchvision, python):
        return True

    def pair(self, name, version, python):
        return (version, f"0.{version}") if name == "torch" else ("2.0", version)
