"""A worker's memory at the end of an epoch, as predicted from a tenth of it, over the true figure.

Its argument is a Python that has torch. Without one, it installs requirements.txt.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.audit.__main__ import install
from benchmarks.common import Scorecard, timed

LOADERS = (
    "boxes",
    "boxes_in_order",
    "few_large_rows",
    "unread_polygons",
    "paths",
    "collected",
    "leak",
    "leak_and_boxes",
)


def main() -> None:
    card = Scorecard()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        python = Path(sys.argv[1]).absolute() if sys.argv[1:] else install(folder / "venv")
        for loader in LOADERS:
            done = timed([python, Path(__file__).with_name("growing.py"), loader], folder)
            predicted, true = json.loads(done.output)
            what = f"{loader}: the prediction over the true {true / 2**20:.0f} MiB"
            card.check(what, predicted / true, "", most=1.2, least=0.8)
    card.finish()


if __name__ == "__main__":
    main()
