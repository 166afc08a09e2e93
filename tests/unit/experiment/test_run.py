"""What `run_experiment` stores. No cell here can be started, so nothing is measured."""

import platform
from dataclasses import replace

import pytest
from support import ROOT

from harness.errors import BuildError, InputError
from harness.experiment.builder import BuildResult, CellBuilder
from harness.experiment.options import ChosenCells, ExperimentOptions
from harness.experiment.run import add_events, run_experiment
from harness.matrix.load import load
from harness.measure.options import MeasureOptions
from harness.packages.lock.cell_files import CellFiles
from harness.packages.lock.file import read_lock
from harness.progress import Progress
from harness.results import store
from harness.results.kinds import ChangeKind, Status
from harness.results.recorder import Recorder
from harness.suites import script_case


@pytest.fixture
def cases(project):
    return [script_case(project.write("load.py", ""))]


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.setenv("IMGMATRIX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(platform, "processor", lambda: "")  # It would start `uname`.
    return ExperimentOptions(CellBuilder("local", Progress()), tmp_path / "run")


@pytest.fixture
def cells():
    """Two cells and the former self of the first. All three are known to fail."""
    matrix = load(ROOT / "tests/cells/matrix.yaml")
    lock = read_lock(matrix.lock_path)
    first, second = matrix.cells[:2]
    built = [
        BuildResult(cell, CellFiles.of(cell, (), lock), status=Status.FAILED, reason="refused")
        for cell in (first, second, replace(first, former=True))
    ]
    return ChosenCells.of_built(built, lock)


def test_the_plan_has_the_cells_their_former_selves_and_the_options(cells, cases, options):
    first, second, former = cells.files
    cells = replace(cells, notes={second: ["held back"]}, former_lock=cells.lock)
    options = replace(
        options,
        measure=MeasureOptions(budget=7),
        threshold=0.2,
        gate=[ChangeKind.OUTPUT],
        details={"upgrade": True},
    )
    plan = store.read_plan(run_experiment(cells, cases, options).folder)
    assert [cell.id for cell in plan.cells] == [first.id, second.id]
    assert (plan.baseline, plan.moved) == (first.id, {first.id: former.id})
    assert [cell.notes for cell in plan.cells] == [[], ["held back"]]
    assert (plan.effort["budget"], plan.threshold, plan.gate) == (7, 0.2, ["output"])
    assert plan.upgrade
    assert read_lock(options.folder / store.FORMER_LOCK) == cells.lock


def test_failed_cells_and_skipped_pairs_are_results(cells, cases, options):
    first, second, _ = cells.files
    options = replace(options, skipped={(second.id, "script/load"): "not wanted"})
    run = store.read(run_experiment(cells, cases, options).folder)
    assert run.finished
    assert run.case_status(first.id, "script/load") == ("failed", "refused")
    assert run.case_status(second.id, "script/load") == ("skipped", "not wanted")


def test_a_run_whose_build_is_interrupted_can_be_resumed(cells, cases, options, monkeypatch):
    def interrupt(builder, files):
        raise KeyboardInterrupt

    monkeypatch.setattr(CellBuilder, "build_cells", interrupt)
    stored = []
    new = replace(options, folder=None, results=options.folder, on_stored=stored.append)
    with pytest.raises(KeyboardInterrupt):
        run_experiment(replace(cells, built=()), cases, new)
    (folder,) = stored
    assert folder.parent == new.results
    plan = store.read_plan(folder)

    run = run_experiment(cells, cases, replace(options, folder=folder, resume=plan))
    assert (run.plan, run.finished) == (plan, True)


def test_each_later_event_is_stored_as_it_comes(cells, cases, options):
    event = {"event": "bisect", "kind": "error", "cell": "a", "case": "script/load"}

    def search():
        yield event
        raise BuildError("The next search failed.")

    run = run_experiment(cells, cases, options)
    with pytest.raises(BuildError):
        add_events(run, search())
    assert store.read(run.folder).bisections == [event]


def test_a_new_run_does_not_join_one_that_was_stored_meanwhile(cells, cases, options):
    first = run_experiment(cells, cases, options)
    with pytest.raises(InputError, match="already holds a run"):
        run_experiment(cells, cases, options)
    assert store.read_plan(options.folder) == first.plan


def test_a_resume_does_not_continue_a_run_that_replaced_its_own(cells, cases, options):
    other = run_experiment(cells, cases, options)
    events = (other.folder / store.EVENTS).read_bytes()
    checked = replace(other.plan, created="2026-01-01T00:00:00+00:00")
    with pytest.raises(InputError, match="has begun a new run"):
        run_experiment(cells, cases, replace(options, resume=checked))
    assert (other.folder / store.EVENTS).read_bytes() == events


def test_nothing_is_added_to_a_run_that_another_process_writes(cells, cases, options):
    run = run_experiment(cells, cases, options)
    with Recorder.reopen(run.folder):
        with pytest.raises(InputError, match="Another imgmatrix is writing"):
            run_experiment(cells, cases, replace(options, resume=run.plan))
        with pytest.raises(InputError, match="Another imgmatrix is writing"):
            add_events(run, [{"event": "end"}])
