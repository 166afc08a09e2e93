"""Make the case that runs the user's loader with one setting."""

from dataclasses import replace

from harness.commands.tune.options import TuneOptions
from harness.matrix.model import Matrix
from harness.probe.protocol.loaders import Setting
from harness.suites import Case, loader_case
from harness.suites.image_outputs import with_image_outputs
from harness.suites.loaders import AS_WRITTEN, SPAN_SECONDS

BRIEF_SPAN_SECONDS = 0.5
# Eight images of 224x224. Every setting stores an output, and most are never compared.
KEPT_VALUES = 1_300_000


def setting_case(options: TuneOptions, matrix: Matrix, setting: Setting) -> Case:
    """Return the case for the final run."""
    case = matrix.placed(loader_case(options.loader, matrix.data, setting))
    (case,) = with_image_outputs([case], options.image_outputs)
    own = {"span": SPAN_SECONDS, "kept_values": KEPT_VALUES, "searched": True, "profile": False}
    return replace(case, params={**case.params, **own})


def brief_case(options: TuneOptions, matrix: Matrix, setting: Setting) -> Case:
    """Return the case for a brief try. The loader as it is written is also profiled."""
    case = setting_case(options, matrix, setting)
    own = {"span": BRIEF_SPAN_SECONDS, "kept_values": 1, "profile": setting == AS_WRITTEN}
    return replace(case, params={**case.params, **own})
