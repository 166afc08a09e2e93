"""`bisect --repo` and `--why` against their targets, in histories with planted commits.

With ten trials it takes most of an hour. It has a cache and image names of its own, and removes
them after.
"""

import argparse
import json
import os
import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from io import StringIO
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.common import IMGMATRIX, Scorecard, timed
from benchmarks.histories import Project, planted
from benchmarks.plants import IMAGESIZE, LIBJPEG_TURBO, PILLOW
from harness.cli.main import dispatch
from harness.commands.searches.why import Explainer

PROJECTS = {project.name: project for project in (PILLOW, IMAGESIZE, LIBJPEG_TURBO)}
# The size of the histories in which answers are counted.
COMMITS = 24


class Trial:
    """A new history, and a search in it."""

    def __init__(self, work: Path, project: Project, size: int, plants: Sequence[str]) -> None:
        seed = random.getrandbits(20)
        self.project, self.folder = project, Path(tempfile.mkdtemp(dir=work))
        self.hashes = planted(project, size, plants, seed).write(self.folder / "repository")
        (self.folder / "job").mkdir()
        (self.folder / "job/job.py").write_text(project.script)
        print(f"{project.name}, seed {seed}: {', '.join(plants) or 'no change'}", flush=True)

    def arguments(self, on: str, good: str = "good", bad: str = "bad") -> list[str]:
        words = ["bisect", self.project.name, "--good", good, "--bad", bad, "--on", on, "--json"]
        words += ["--repo", f"{self.folder}/repository", "--script", f"{self.folder}/job/job.py"]
        return [*words, "-f", f"{self.folder}/matrix.yaml"]

    def search(self, on: str) -> tuple[float, dict[str, Any]]:
        done = timed([*IMGMATRIX, *self.arguments(on)], self.folder)
        return done.seconds, json.loads(done.output)

    def names(self, answer: dict[str, Any], subject: str) -> bool:
        named = [change["commit"] for change in answer["changes"]]
        return named == [{"sha": self.hashes[subject], "subject": subject}]


def each_plant(
    projects: Sequence[Project], count: int, timed_only: bool
) -> list[tuple[Project, str]]:
    plants = [(p, subject) for p in projects for subject in p.plants]
    plants = [(p, subject) for p, subject in plants if p.plants[subject].function or not timed_only]
    random.shuffle(plants)
    return list(islice(cycle(plants), count))


def speed(card: Scorecard, work: Path) -> None:
    trial = Trial(work, PILLOW, 500, ["Check the rows in C"])
    seconds, answer = trial.search("time")
    if not trial.names(answer, "Check the rows in C"):
        card.missed.append("the slowdown among 500 commits was not named")
    (search,) = answer["commits"]
    card.check(f"a slowdown among {search['count']} commits of Pillow", seconds, "s", most=480)
    card.check("  builds", search["builds"], "", most=13)


def culprits(card: Scorecard, work: Path, projects: Sequence[Project], count: int) -> None:
    exact = 0
    for project, subject in each_plant(projects, count, timed_only=False):
        trial = Trial(work, project, COMMITS, [subject])
        exact += trial.names(trial.search(project.plants[subject].on)[1], subject)
    card.check(f"planted culprits named exactly, of {count}", exact, "", least=count)


def no_culprit(card: Scorecard, work: Path, projects: Sequence[Project], count: int) -> None:
    chosen = islice(cycle(projects), count)
    answers = [Trial(work, project, COMMITS, []).search("time")[1] for project in chosen]
    named = sum(bool(answer["changes"]) for answer in answers)
    card.check(f"culprits named where there is none, of {count}", named, "", most=0)
    undecided = sum(answer["outcome"] == "inconclusive" for answer in answers)
    card.check("  searches that were inconclusive", undecided, "")


def why(card: Scorecard, work: Path, projects: Sequence[Project], count: int) -> None:
    """Search between the planted commit and its parent, in this process, and time --why alone."""
    first, seconds = 0, []
    explain = Explainer.explain

    def timed_explain(*arguments: Any) -> None:
        start = time.perf_counter()
        explain(*arguments)
        seconds.append(time.perf_counter() - start)

    for project, subject in each_plant(projects, count, timed_only=True):
        trial = Trial(work, project, 0, [subject])
        sha = trial.hashes[subject]
        with (
            mock.patch.object(Explainer, "explain", timed_explain),
            redirect_stdout(StringIO()) as out,
        ):
            dispatch([*trial.arguments("time", f"{sha}^", sha), "--why"])
        rows = [
            row for change in json.loads(out.getvalue())["changes"] for row in change["why"] or ()
        ]
        print(f"  {[row['function'] for row in rows]}", flush=True)
        first += [row["function"] for row in rows[:1]] == [project.plants[subject].function]
    card.check(f"the planted function is first in --why, of {count}", first, "", least=0.9 * count)
    card.check("  the longest time that --why added", max(seconds), "s", most=30)


@contextmanager
def own_cache(work: Path) -> Iterator[None]:
    os.environ["IMGMATRIX_CACHE"] = str(work / "cache")
    os.environ["IMGMATRIX_NAMESPACE"] = f"commits{os.getpid()}"
    try:
        yield
    finally:
        # `why` has used this cache in this process, so only the images can be removed now.
        timed([*IMGMATRIX, "prune"], work, {"IMGMATRIX_CACHE": str(work / "unused")})


def main() -> None:
    counted = {"culprits": culprits, "no-culprit": no_culprit, "why": why}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=["speed", *counted])
    parser.add_argument("--package", action="append", choices=list(PROJECTS))
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--usual-cache", action="store_true", help="and keep what is built")
    options, card = parser.parse_args(), Scorecard()
    projects = [PROJECTS[name] for name in options.package or PROJECTS]
    with (
        tempfile.TemporaryDirectory() as folder,
        nullcontext() if options.usual_cache else own_cache(Path(folder)),
    ):
        for part in options.part or ["speed", *counted]:
            if part == "speed":
                speed(card, Path(folder))
            else:
                counted[part](card, Path(folder), projects, options.trials)
    card.finish()


if __name__ == "__main__":
    main()
