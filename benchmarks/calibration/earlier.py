"""The verdicts, the error and the time of the same runs, in turn with an earlier release."""

import json
from statistics import fmean

from benchmarks.calibration.rates import Result, rms
from benchmarks.calibration.setting import WORKLOADS, Setting, true_ratio
from benchmarks.common import IMGMATRIX, ROOT, Scorecard, source_at, timed

RELEASE = "5e353ca"
# The baseline, four cells that do the same work, one that does 5% more and one 10% more.
UNITS = (20, 20, 20, 20, 20, 21, 22)
RUN = ("run", "--json", "--threshold=3%", "--budget=120s")


def against_release(card: Scorecard, setting: Setting, runs: int) -> None:
    sources = {"now": ROOT, RELEASE: source_at(RELEASE, setting.folder / RELEASE)}
    found: dict[str, list[Result]] = {name: [] for name in sources}
    seconds: dict[str, list[float]] = {name: [] for name in sources}
    for number in range(runs):
        matrix = setting.planted(UNITS, WORKLOADS)
        for name in sorted(sources, reverse=number % 2 == 1):
            # Each release keeps a lock of its own.
            own = matrix.with_stem(name)
            own.write_text(matrix.read_text())
            command, env = [*IMGMATRIX, "-f", str(own)], {"PYTHONPATH": str(sources[name])}
            timed([*command, "build"], setting.folder, env)
            done = timed([*command, *RUN], setting.folder, env)
            results = json.loads(done.output)["results"]
            found[name] += [row for row in results if row["cell"] != row["against"]]
            seconds[name].append(done.seconds)
    for ratio, verdict in ((1, "same"), (1.05, "slower")):
        rows = {name: [r for r in found[name] if true_ratio(r) == ratio] for name in sources}
        hits = {name: sum(row["verdict"] == verdict for row in rows[name]) for name in sources}
        what = f"of {len(rows['now'])} with a true ratio of {ratio}, called {verdict}"
        card.check(what, hits["now"], "", least=hits[RELEASE])
    errors = {name: rms([r["ratio"] / true_ratio(r) for r in found[name]]) for name in sources}
    card.check("RMS error of the ratio", errors["now"], "%", most=errors[RELEASE])
    card.check("mean time of a run", fmean(seconds["now"]), "s", most=fmean(seconds[RELEASE]))
