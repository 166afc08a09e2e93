"""The cases of the user's own loader: as it was written, and with other settings."""

from harness.probe.protocol.loaders import Setting
from harness.suites.case import Case, Data
from harness.suites.sources import LoaderSource
from harness.suites.training.command import TrainingCommand

LOADER = "loader"
AS_WRITTEN = Setting()
# A block reads for this many seconds at the steady pace.
SPAN_SECONDS = 1.0
# The output has about this many values, which are 40 images of 224x224.
KEPT_VALUES = 6_000_000


def setting_name(setting: Setting) -> str:
    """Return the last part of a case's id, as in `workers4-threads1`."""
    parts = []
    for name, value in setting._asdict().items():
        if value is True:
            parts.append(name)
        elif value is not None:
            parts.append(f"{name}{value}")
    return "-".join(parts) or "as-written"


def loader_case(loader: LoaderSource, data: Data | None, setting: Setting = AS_WRITTEN) -> Case:
    family = f"{LOADER}/{loader.name}"
    params: dict[str, object] = {"path": str(loader.path), "name": loader.name}
    params["setting"] = list(setting)
    if isinstance(loader, TrainingCommand):
        params["command"] = loader.spec
        data = None  # The command names its own.
    return Case(
        f"{family}/{setting_name(setting)}",
        LOADER,
        {**params, "span": SPAN_SECONDS, "kept_values": KEPT_VALUES},
        family=family,
        script=loader.path,
        loader=loader,
        setting=setting,
        source=data,
    )
