"""Try settings briefly in one cell. This run is thrown away, so its luck is in no result."""

from collections.abc import Callable

from harness.analysis.timing import ratios
from harness.commands.tune.search import SettingTrial
from harness.experiment.options import TryCase
from harness.probe.protocol.loaders import Setting
from harness.results.kinds import Status
from harness.suites import Case
from harness.suites.loaders import setting_name

REPEATS_SAMPLES = "each worker would yield every sample"


def try_setting(
    try_case: TryCase, case_of: Callable[[Setting], Case], setting: Setting
) -> SettingTrial:
    case = case_of(setting)
    run = try_case(case)
    pair = run.plan.baseline, case.id
    status, reason = run.case_status(*pair)
    if status != Status.OK:
        return SettingTrial(reason=reason or f"{setting_name(setting)} did not run")
    facts = run.cases[pair]["loader"]
    if facts["repeats_samples"] and setting.workers is not None:
        return SettingTrial(0, facts, REPEATS_SAMPLES)
    return SettingTrial(1 / (ratios.seconds(run.blocks[pair], "wall") or 1), facts)
