"""Times and pixels of PyPI's newest torch with stand-ins, against its full install.

Both are virtual environments on this machine, and take about 6 GB while it runs.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

from benchmarks.common import Scorecard
from harness.analysis.document.build import describe
from harness.analysis.run import RunAnalysis
from harness.commands.run.options import RunOptions
from harness.engines.build.stand_ins import write_stand_ins
from harness.engines.local.run import Prefix
from harness.experiment.builder import BuildResult, CellBuilder
from harness.experiment.locks import lock_matrix
from harness.experiment.options import ChosenCells, ExperimentOptions
from harness.experiment.run import run_experiment
from harness.matrix.load import load
from harness.measure.options import MeasureOptions
from harness.measure.worker import Runtime
from harness.packages.cuda import is_gpu_only
from harness.packages.files import PYPI, File
from harness.packages.lock.cell_files import CellFiles
from harness.progress import Progress

MATRIX = f"""
axes:
  python: '3.{sys.version_info.minor}'
  torch: latest+pypi
  env: {{full: {{}}, small: {{}}}}
suites: [transforms]
"""


def install(folder: Path, wheels: list[File]) -> None:
    pins = [f"{wheel.name.replace('pytorch', 'torch')}=={wheel.version}" for wheel in wheels]
    uv = (find_uv_bin(), "--quiet", f"--cache-dir={folder.parent / 'uv'}")
    subprocess.run([*uv, "venv", f"--python={sys.executable}", folder], check=True)
    subprocess.run([*uv, "pip", "install", "--no-deps", f"--python={folder}", *pins], check=True)


def main() -> None:
    card, builder = Scorecard(), CellBuilder("local", Progress())
    with tempfile.TemporaryDirectory() as folder:
        work, built = Path(folder), []
        (work / "matrix.yaml").write_text(MATRIX)
        locked = lock_matrix(load(work / "matrix.yaml"), builder.cache, builder.progress)
        for cell in locked.matrix.cells:
            cell_files, prefix = locked.files(cell), work / f"{work.name}-{cell.env}"
            assert isinstance(cell_files, CellFiles)
            wheels = [
                file for file in (*cell_files.stack, cell_files.pillow_file) if file.source == PYPI
            ]
            install(
                prefix, [file for file in wheels if cell.env == "full" or not is_gpu_only(file)]
            )
            if cell.env == "small":
                write_stand_ins(prefix)
            runtime = Runtime(cell.id, Prefix(prefix), cell.process_variables)
            built.append(BuildResult(cell, cell_files, runtime))
        cells = ChosenCells.of_built(built, locked.lock)
        cases = RunOptions(quick=True).select_cases(locked.matrix)
        measure = MeasureOptions(budget=90, measure_all=True)
        options = ExperimentOptions(builder, work / "run", measure=measure)
        run = describe(RunAnalysis(run_experiment(cells, cases, options)))
    assert [cell["loaded"]["cuda_libraries"] for cell in run["cells"]] == ["installed", "absent"]
    rows = [row for row in run["results"] if row["cell"] != row["against"]]
    for row in rows:
        print(row["case"], row["ratio"], row["ratio_low"], row["ratio_high"], row["verdict"])
    differing = sum(row["verdict"] not in ("same", "inconclusive") for row in rows)
    card.check(f"of {len(rows)} times, those that differ or are missing", differing, "", most=0)
    card.check("  those with no verdict", sum(r["verdict"] == "inconclusive" for r in rows), "")
    changed = sum(row["max_abs_diff"] != 0 for row in rows)
    card.check(f"of {len(rows)} outputs, those that are not identical", changed, "", most=0)
    card.finish()


if __name__ == "__main__":
    main()
