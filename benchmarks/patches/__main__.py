"""Tune training scripts, apply each patch to a copy, and hold the gain to its promise.

    python -m benchmarks.patches SCRIPTS [--train] [--only NAME]

Each line of the file SCRIPTS has a folder and the command that trains there, as a shell would split
them: `~/detr HF_HUB_OFFLINE=1 .venv/bin/python main.py --coco_path /data/coco`. The folder is
copied, so keep the data outside it. The gain is timed over whole epochs by stopwatch.py, after two
steps of real training. With --train, the patched command must also run to its end.

It needs an idle machine, and epochs of some seconds.
"""

import argparse
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.common import IMGMATRIX, Scorecard, timed

ROUNDS = 2
ALLOWED_MISS = 0.1
SHARE_THAT_MUST_PASS = 7 / 8


@dataclass(frozen=True)
class Script:
    folder: Path
    variables: dict[str, str]
    command: list[str]

    @classmethod
    def parse(cls, line: str) -> "Script":
        folder, *words = shlex.split(line)
        settings = list(itertools.takewhile(re.compile(r"\w+=").match, words))
        variables = dict(each.split("=", 1) for each in settings)
        return cls(Path(folder).expanduser().absolute(), variables, words[len(settings) :])

    def copied_to(self, folder: Path) -> "Script":
        return replace(self, folder=shutil.copytree(self.folder, folder, symlinks=True))

    def run(self, variables: dict[str, str]) -> None:
        environment = {**os.environ, **self.variables, **variables}
        log = self.folder.with_suffix(".log")
        # Not a pipe: the workers of a script that was ended would keep that open.
        with log.open("w") as output:
            done = subprocess.run(
                self.command, cwd=self.folder, env=environment, stdout=output, stderr=output
            )
        if done.returncode:
            raise SystemExit(f"{log.read_text()[-2000:]}\nIt exited with status {done.returncode}.")

    def time_epochs(self, work: Path) -> dict[str, Any]:
        result = work / "epochs.json"
        result.unlink(missing_ok=True)
        paths = filter(None, [str(work / "hook"), self.variables.get("PYTHONPATH")])
        self.run({"PYTHONPATH": os.pathsep.join(paths), "STOPWATCH_FILE": str(result)})
        if not result.exists():
            raise SystemExit("It trained on fewer than three batches.")
        found: dict[str, Any] = json.loads(result.read_text())
        return found


def tune(card: Scorecard, script: Script, name: str) -> Any:
    settings = [f"{key}={value}" for key, value in script.variables.items()]
    # --no-build keeps Pillow-SIMD out of the promise.
    # The command must not see the PYTHONPATH that finds imgmatrix.
    command = ["env", "-u", "PYTHONPATH", *settings, *script.command]
    done = timed([*IMGMATRIX, "tune", "--json", "--no-build", "--", *command], script.folder)
    card.check(f"{name}: the time of tune", done.seconds, "s")
    return json.loads(done.output)["tuning"]


def keeps_promise(card: Scorecard, script: Script, work: Path, trains: bool) -> bool:
    name = script.folder.name
    before, after = script.copied_to(work / "before"), script.copied_to(work / "after")
    tuning = tune(card, before, name)
    if not tuning["patch"]:
        raise SystemExit("It got no patch.")
    subprocess.run(["git", "apply", before.folder / tuning["patch"]], cwd=after.folder, check=True)
    variables = {**after.variables, **tuning["variables"]}
    after = replace(after, variables=variables, command=[*after.command, *tuning["flags"]])
    if trains:
        after.run({})

    (work / "hook").mkdir()
    shutil.copy(Path(__file__).with_name("stopwatch.py"), work / "hook/sitecustomize.py")
    rounds = [(before.time_epochs(work), after.time_epochs(work)) for _ in range(ROUNDS)]
    old, new = rounds[0]
    if new["batches"] != old["batches"] or new["workers"] != tuning["best"]["workers"]:
        raise SystemExit(f"The patched loader is not the advised one: {old} became {new}.")
    gain = median(median(old["seconds"]) / median(new["seconds"]) for old, new in rounds)
    promise = 1 / tuning["gain"]["ratio"]
    card.check(f"{name}: the promised gain", promise, "x")
    card.check(f"{name}: the gain over epochs, opened by {new['opener']}", gain, "x")
    return bool(abs(gain / promise - 1) <= ALLOWED_MISS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", type=Path)
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--only", action="append", metavar="NAME", help="the name of a folder")
    options = parser.parse_args()
    lines = options.scripts.read_text().splitlines()
    scripts = [Script.parse(line) for line in lines if line.strip() and not line.startswith("#")]
    scripts = [each for each in scripts if not options.only or each.folder.name in options.only]
    if not scripts:
        parser.error(f"no script of {options.scripts} is chosen")
    card, passed = Scorecard(), 0
    for script in scripts:
        with tempfile.TemporaryDirectory() as work:
            try:
                passed += keeps_promise(card, script, Path(work), options.train)
            except (SystemExit, subprocess.CalledProcessError) as error:
                print(f"{script.folder.name} failed: {error}", flush=True)
    what = f"scripts of {len(scripts)} whose patch gains within 10% of its promise"
    card.check(what, passed, "", least=SHARE_THAT_MUST_PASS * len(scripts))
    card.finish()


if __name__ == "__main__":
    main()
