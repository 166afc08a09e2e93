"""Copy a run for others to see: with every verdict, and without the pixels of the user's data."""

import shutil
from pathlib import Path
from typing import cast

from harness.analysis.gate.regressions import gated_document
from harness.analysis.outputs import stored as differences
from harness.analysis.run import RunAnalysis
from harness.commands.answers import stored_answer
from harness.commands.finish import check_free, write_files
from harness.commands.report import store_with_run
from harness.errors import InputError
from harness.results import store
from harness.results.answer import holds_answer
from harness.results.events import Event
from harness.results.plan import Plan
from harness.suites import parse_case_id


def share(source: Path, folder: Path) -> bool:
    """Write the copy into `folder`. Return whether pixels were left out."""
    run = store.read(source)
    check_free(folder)
    if (folder / "outputs").exists():
        raise InputError(f"{folder} already holds outputs.", "Give -o a new folder.")
    events: list[Event] = []
    store.read_events(run.folder, events.append)
    # A damaged answer must stop the copy before anything is written.
    answer = None
    if run.finished and holds_answer(run.folder):
        answer = stored_answer(run.folder, gated_document(RunAnalysis(run)))
    folder.mkdir(parents=True, exist_ok=True)
    is_private = _may_read_own_data(run.plan)
    if is_private:
        analysis = RunAnalysis(run)
        # The document asks for every comparison that a report or a merge needs.
        gated_document(analysis)
        differences.write(folder, analysis.comparisons())
        events = list(map(without_values, events))
    elif (run.folder / "outputs").is_dir():
        shutil.copytree(run.folder / "outputs", folder / "outputs")
    (folder / store.EVENTS).write_bytes(b"".join(map(store.event_line, events)))
    store.write_plan(folder, run.plan, store.read_locks(run.folder))
    if run.finished:
        report = write_files(store.read(folder))
        # A run's answer holds names and figures, and no value of an output.
        if answer:
            store_with_run(answer, report)
    return is_private


def without_values(event: Event) -> Event:
    if event["event"] == "bisect":
        return cast(Event, differences.without_values(event))
    if (event["event"] == "case" or event["event"] == "beside") and "stages" in event:
        return cast(Event, {**event, "stages": differences.without_values(event["stages"])})
    return event


def _may_read_own_data(plan: Plan) -> bool:
    """A script or a loader can open any file, so only the suites on the corpus are public."""
    has_code = any(parse_case_id(case.id).is_user_code for case in plan.cases)
    return has_code or plan.data is not None or plan.loader_data is not None
