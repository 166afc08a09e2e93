"""`bisect` over ten of torchvision's wheels, against its targets for time and disk.

It starts from a cache and image names of its own, and removes them after. It needs a quiet disk,
because it counts all space that is taken while it runs.
"""

import json
import shutil
import threading
from pathlib import Path

import docker

from benchmarks.common import IMGMATRIX, Scorecard, empty_cache, timed

# From 0.17.0 on, Resize antialiases tensors unless it is told not to.
GOOD, BAD, CULPRIT = "0.15.2", "0.19.0", "0.17.0"
SCRIPT = """\
import torch
from torchvision import transforms


def run():
    return transforms.Resize(24)(torch.arange(3 * 96 * 96.0).reshape(3, 96, 96).sin())
"""


class DiskWatch:
    """Finds the most space that the file systems of these folders lose together."""

    def __init__(self, *folders: Path) -> None:
        self._disks = {folder.stat().st_dev: folder for folder in folders if folder.exists()}
        self._start, self._ended = self._used(), threading.Event()
        self.peak_bytes = 0

    def __enter__(self) -> "DiskWatch":
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *details: object) -> None:
        self._ended.set()

    def _used(self) -> int:
        return sum(shutil.disk_usage(folder).used for folder in self._disks.values())

    def _watch(self) -> None:
        while not self._ended.wait(1):
            self.peak_bytes = max(self.peak_bytes, self._used() - self._start)


def main() -> None:
    card = Scorecard()
    with empty_cache("torchvision") as work:
        (work / "resize.py").write_text(SCRIPT)
        command = [*IMGMATRIX, "bisect", "torchvision", "--good", GOOD, "--bad", BAD, "--json"]
        with DiskWatch(work, Path(docker.from_env().info()["DockerRootDir"])) as disk:
            done = timed([*command, "--on", "output", "--script", "resize.py"], work)
    answer = json.loads(done.output)
    if (answer["outcome"], [c["after"] for c in answer["changes"]]) != ("found", [CULPRIT]):
        card.missed.append(f"the answer was not {CULPRIT}")
    card.check(f"a change among {answer['releases']} releases", done.seconds, "s", most=600)
    card.check("  disk, at its peak", disk.peak_bytes / 1e9, "GB", most=14)
    card.check("  environments", answer["environments"], "")
    card.finish()


if __name__ == "__main__":
    main()
