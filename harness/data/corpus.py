"""Make the built-in corpus: real photographs, encoded once on the host by a pinned Pillow."""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from harness.data.pillow import host_pillow
from harness.errors import Error
from harness.packages.cache import digest, file_sha256
from harness.packages.download import Downloads
from harness.packages.files import File
from harness.progress import Progress

# Its hash is part of the cache key, so any edit to it encodes the corpus again.
_ENCODER = Path(__file__).with_name("encode.py")

# Before the name of a set, this gives many different images of its size. A model needs those.
VARIED = "varied-"


class Corpus:
    """Keeps each set of images in a cache folder. `files` is the corpus part of the lock."""

    def __init__(self, files: Sequence[File], downloads: Downloads, progress: Progress) -> None:
        self._files = files
        self._downloads = downloads
        self._progress = progress
        self._version = digest([(f.name, f.version) for f in files[:2]], file_sha256(_ENCODER))

    def folders(self, names: Iterable[str | None]) -> dict[str, Path]:
        return {
            name: self._downloads.cache.entry(
                "corpus", f"{name}-{self._version}", partial(self._encode, name)
            )
            for name in dict.fromkeys(names)
            if name
        }

    def _encode(self, name: str, folder: Path) -> None:
        photographs = next(file for file in self._files if file.name != "pillow")
        pillow = host_pillow(self._downloads, self._files)
        arguments = [pillow, self._downloads.get(photographs), name, folder]
        with self._progress.task(f"Encoding the corpus: {name}"):
            # -I and -S keep the user's own Pillow from replacing the pinned one.
            command = [sys.executable, "-I", "-S", str(_ENCODER), *map(str, arguments)]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2]
            raise Error(
                f"Could not encode the corpus: {cause}", "Run `imgmatrix prune`, and retry."
            )
