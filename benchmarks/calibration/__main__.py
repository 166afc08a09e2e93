import argparse
import contextlib
import random
import tempfile
from pathlib import Path

from benchmarks.calibration import absolute, earlier, rates, rivals
from benchmarks.calibration.load import bursty_load
from benchmarks.calibration.setting import TORCH_CELL, WORKLOADS, Setting
from benchmarks.common import Scorecard

# Each part, and how many runs or comparisons it makes unless told otherwise.
PARTS = {
    "planted": (rates.planted, 10),
    "earlier": (earlier.against_release, 2),
    "torch": (rates.torch_cases, 1),
    "same-code": (rates.same_code, 1),
    "rivals": (rivals.against_rivals, 15),
    "absolute": (absolute.against_ordinary_timing, 11),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the error rates of verdicts.")
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument(
        "--machine", action="append", choices=["idle", "loaded"], help="default: both"
    )
    parser.add_argument("--repeats", type=int, help="runs or comparisons in each part")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs in this new folder")
    options = parser.parse_args()

    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        setting = Setting((options.keep or Path(folder)).absolute(), random.getrandbits(32))
        # Nothing is built while figures are taken.
        setting.planted([20], WORKLOADS)
        setting.imgmatrix("build")
        if set(options.part or PARTS) - {"planted", "earlier", "rivals"}:
            for matrix in ({"axes": TORCH_CELL}, rates.OTHER_PILLOWS):
                setting.write_matrix(matrix)
                setting.imgmatrix("build")
        for machine in options.machine or ("idle", "loaded"):
            print(f"\nThe machine is {machine}", flush=True)
            with bursty_load() if machine == "loaded" else contextlib.nullcontext():
                for name in options.part or PARTS:
                    part, repeats = PARTS[name]
                    # The target against the rivals is set under load.
                    if name != "rivals" or machine == "loaded":
                        part(card, setting, options.repeats or repeats)
    card.finish()


main()
