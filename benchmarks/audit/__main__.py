"""Score `audit` and `tune` on faulty and sound loaders, after truth.py has confirmed each one.

    python -m benchmarks.audit [NAME ...] [--python PATH] [--jobs N] [--only truth|audit|tune]

Without --python, it installs requirements.txt into a temporary venv.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.audit.cases import FAULTY, HELD_OUT, SOUND, KnownLoader
from benchmarks.common import IMGMATRIX, ROOT, Scorecard

HERE = Path(__file__).parent
# The audit may miss one fault in this many.
FAULTS_PER_MISS = 12
# What `tune` calls each of DataLoader's arguments.
ARGUMENTS = {
    "workers": "num_workers",
    "prefetch": "prefetch_factor",
    "persistent": "persistent_workers",
}


@dataclass
class Score:
    loader: KnownLoader
    truth: set[str] = field(default_factory=set)
    found: set[str] = field(default_factory=set)
    advice: dict[str, Any] = field(default_factory=dict)
    added: set[str] = field(default_factory=set)
    failure: str = ""

    @property
    def confirmed(self) -> bool:
        return self.truth >= set(self.loader.kinds) if self.loader.kinds else not self.truth

    @property
    def right(self) -> bool:
        if self.failure:
            return False
        return bool(self.found & set(self.loader.kinds)) if self.loader.kinds else not self.found


@dataclass(frozen=True)
class Bench:
    python: Path
    folder: Path
    parts: Sequence[str]

    def score(self, loader: KnownLoader) -> Score:
        score = Score(loader)
        shutil.copytree(HERE / "loaders", self.folder / loader.name)
        try:
            score.truth = self.truth(loader, {"num_workers": loader.workers})
            if "audit" in self.parts:
                findings = self.imgmatrix("audit", loader)["findings"]
                score.found = {finding["kind"] for finding in findings}
            if "tune" in self.parts:
                score.advice = advised(self.imgmatrix("tune", loader)["tuning"])
            if score.advice:
                score.added = self.truth(loader, score.advice) - score.truth
        except subprocess.CalledProcessError as error:
            score.failure = f"exit status {error.returncode}: {error.stderr[-1000:]}"
        print(self.line(score), flush=True)
        return score

    def truth(self, loader: KnownLoader, setting: dict[str, Any]) -> set[str]:
        # Each worker of a stream drops a last batch of its own.
        slack = loader.slack * max(1, setting.get("num_workers", 0) // max(1, loader.workers))
        command = [self.python, HERE / "truth.py", loader.reference, self.folder / "data"]
        options = [
            f"--ranks={loader.ranks}",
            f"--slack={slack}",
            f"--setting={json.dumps(setting)}",
        ]
        if loader.drawn:
            options.append("--drawn")
        return set(self.answer([*command, *options], loader, statuses=(0,)))

    def imgmatrix(self, command: str, loader: KnownLoader) -> Any:
        options = [f"--python={self.python}", f"--data={self.folder / 'data'}", "--json"]
        options.append(f"--ranks={loader.ranks}")
        if command == "tune":
            options += ["--budget=10s", "--no-build"]
        return self.answer([*IMGMATRIX, command, loader.reference, *options], loader, (0, 1))

    def answer(self, command: Sequence[Any], loader: KnownLoader, statuses: Sequence[int]) -> Any:
        environment = {**os.environ, "HF_HUB_OFFLINE": "1", "PYTHONPATH": str(ROOT)}
        done = subprocess.run(
            command, cwd=self.folder / loader.name, env=environment, capture_output=True, text=True
        )
        if done.returncode not in statuses or not done.stdout:
            raise subprocess.CalledProcessError(done.returncode, command, done.stdout, done.stderr)
        return json.loads(done.stdout)

    def line(self, score: Score) -> str:
        words = [f"{score.loader.name:<32} truth: {listed(score.truth)}"]
        if score.failure:
            return f"{words[0]}; FAILED with {score.failure}"
        if not score.confirmed:
            words.append(f"EXPECTED {listed(set(score.loader.kinds))}")
        if "audit" in self.parts:
            words.append(f"audit: {listed(score.found)}{'' if score.right else ' (WRONG)'}")
        if "tune" in self.parts:
            words.append(f"tune: {score.advice or 'as written'}")
        if score.added:
            words.append(f"ADDS {listed(score.added)}")
        return "; ".join(words)


def listed(kinds: set[str]) -> str:
    return ", ".join(sorted(kinds)) or "sound"


def advised(tuning: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of DataLoader that `tune` would change."""
    given, best = tuning["given"], tuning["best"]
    return {name: best[key] for key, name in ARGUMENTS.items() if best.get(key) != given.get(key)}


def report(card: Scorecard, title: str, scores: list[Score], parts: Sequence[str]) -> None:
    faulty = [score for score in scores if score.loader.kinds]
    sound = [score for score in scores if not score.loader.kinds]
    print(f"\n{title}: {len(faulty)} faulty and {len(sound)} sound")
    card.check("truths not confirmed", sum(not s.confirmed for s in scores), "", most=0)
    card.check("loaders on which a command failed", sum(bool(s.failure) for s in scores), "", 0)
    if "audit" in parts:
        least = len(faulty) - round(len(faulty) / FAULTS_PER_MISS)
        card.check(
            "faults found, with the right kind", sum(s.right for s in faulty), "", None, least
        )
        card.check("sound loaders with a finding", sum(bool(s.found) for s in sound), "", most=0)
        untrue = sum(bool(score.found - score.truth) for score in faulty)
        card.check("faulty loaders with a finding that truth.py does not have", untrue, "")
    if "tune" in parts:
        card.check("advice that adds a fault", sum(bool(s.added) for s in scores), "", most=0)
        card.check("loaders with advice", sum(bool(s.advice) for s in scores), "")


def install(folder: Path) -> Path:
    uv, python = (sys.executable, "-m", "uv"), folder / "bin" / "python"
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    requirements = HERE / "requirements.txt"
    subprocess.run([*uv, "pip", "install", "--python", python, "-r", requirements], check=True)
    return python


def main() -> None:
    everything = (*FAULTY, *SOUND, *HELD_OUT)
    groups: dict[str, Sequence[KnownLoader]] = {"faulty": FAULTY, "sound": SOUND}
    groups["held-out"] = HELD_OUT
    groups |= {loader.name: (loader,) for loader in everything}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Loaders, or faulty, sound or held-out.")
    parser.add_argument("--python", type=Path, help="A Python that has requirements.txt.")
    parser.add_argument("--jobs", type=int, default=1, help="How many loaders run at once.")
    parser.add_argument("--only", choices=("truth", "audit", "tune"))
    options = parser.parse_args()
    if unknown := set(options.names) - set(groups):
        parser.error(f"no loader is named {', '.join(sorted(unknown))}. See cases.py.")
    chosen = dict.fromkeys(loader for name in options.names for loader in groups[name])
    parts = [options.only] if options.only else ["audit", "tune"]
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(options.jobs) as pool:
        folder = Path(name)
        python = options.python.absolute() if options.python else install(folder / "venv")
        subprocess.run([python, HERE / "data.py", folder / "data"], check=True, capture_output=True)
        bench = Bench(python, folder, parts)
        scores = list(pool.map(bench.score, chosen if options.names else everything))
    card = Scorecard()
    if known := [score for score in scores if score.loader not in HELD_OUT]:
        report(card, "Known while the audit was written", known, parts)
    if held_out := [score for score in scores if score.loader in HELD_OUT]:
        report(card, "Held out", held_out, parts)
    card.finish()


if __name__ == "__main__":
    main()
