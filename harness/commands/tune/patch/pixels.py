"""Judge the pixels of a patched loader: at the resize, and at the end of its pipeline."""

from typing import NamedTuple, TypedDict

from harness import words
from harness.analysis.document import phrases
from harness.analysis.outputs.compare import difference_fields
from harness.analysis.outputs.fields import DifferenceFields
from harness.analysis.outputs.images import can_be_image
from harness.analysis.outputs.pixels import Difference
from harness.analysis.run import RunAnalysis
from harness.commands.tune.patch.cases import patched_case
from harness.experiment.steering import Steering
from harness.probe.protocol.loaders import LoaderFacts
from harness.results.run import ResultKey
from harness.suites import Case

GET_TURBOJPEG = (
    "libturbojpeg was not found. With it, fast_images decodes only what a crop needs. To get it, "
    "apply the patch, and run `imgmatrix export --fast-images` in the folder of fast_images.py."
)


class PatchPixels(TypedDict):
    """How fast_images changes the pixels of your loader."""

    #: The number of samples whose resizes were compared.
    samples: int
    #: The largest difference from Pillow's resize, in 0-255 levels. The tolerance applies here.
    resize_max_abs_diff: float
    #: The mean difference there.
    resize_mean_abs_diff: float
    #: How the first batches differ, under the same seeds.
    batches: DifferenceFields
    #: Whether it found libturbojpeg.
    turbojpeg: bool


class PixelVerdict(NamedTuple):
    # Whether this variant may be advised.
    ok: bool
    # Whether fast_images took over any image. If not, the other variant will not either.
    is_used: bool
    notes: list[str]
    fields: PatchPixels | None = None


def reference_for(
    steering: Steering, patched: ResultKey, plain: Case, facts: LoaderFacts
) -> ResultKey:
    """Return the plain case, unless two starts of the user's code give different batches.

    They do if a seed from the clock splits the data. Then the reference is a copy of the patched
    start in which PIL does all the work.
    """
    run, (cell, _) = steering.run, patched
    as_written, off = (cell, plain.id), patched_case(plain, facts, "off")

    def differs(pair: ResultKey) -> bool:
        if not run.works(*pair):
            return False
        return RunAnalysis(run).output_fields(pair, as_written)["output_changed"] is not False

    if isinstance(off, str) or not differs(patched):
        return as_written
    steering.add_case(off)
    steering.inspect([cell], off)
    return (cell, off.id) if differs((cell, off.id)) else as_written


def judge_pixels(analysis: RunAnalysis, patched: ResultKey, plain: ResultKey) -> PixelVerdict:
    """Compare a patched case with the plain one that has the same setting."""
    run = analysis.run
    if not run.works(*patched):
        reason = run.case_status(*patched).reason
        return PixelVerdict(False, False, [f"It fails with fast_images: {reason}"])
    found = run.cases[patched]["loader"]["patched"]
    if not found["images"]:
        note = "fast_images took over none of its images. It speeds up JPEGs of 128x128 or more."
        return PixelVerdict(False, False, [note])

    tolerance = run.plan.tolerance
    resizes = Difference(max=found["max_abs_diff"], mean=found["mean_abs_diff"])
    (at_end,) = analysis.differences(patched, plain).values()
    end = analysis.output_fields(patched, plain)
    fields: PatchPixels = {
        "samples": found["samples"],
        "resize_max_abs_diff": found["max_abs_diff"],
        "resize_mean_abs_diff": found["mean_abs_diff"],
        "batches": difference_fields(at_end, tolerance),
        "turbojpeg": found["turbojpeg"],
    }
    in_batches = phrases.brief_difference(end)
    # Only a resize may change the batches, and it changes neither their shapes nor their labels.
    is_explained = resizes.beyond(0) and _has_same_form(analysis, patched, plain)
    if at_end and at_end.beyond(0) and not is_explained:
        note = f"fast_images is not advised, since it changes the batches: {in_batches}."
        return PixelVerdict(False, True, [note], fields)

    samples = words.count(found["samples"], "sample")
    at_resize = f"up to {words.count(round(found['max_abs_diff']), 'level')}"
    if resizes.beyond(tolerance):
        note = f"torch's resize is {at_resize} from Pillow's on {samples}, beyond the tolerance."
        return PixelVerdict(False, True, [note], fields)
    pixels = f"Pixels: {in_batches}."
    if resizes.beyond(0):
        pixels = f"Pixels: {at_resize} at the resize, on {samples}. In the batches: {in_batches}."
    library = "libturbojpeg was found." if found["turbojpeg"] else GET_TURBOJPEG
    return PixelVerdict(True, True, [pixels, library], fields)


def _has_same_form(analysis: RunAnalysis, patched: ResultKey, plain: ResultKey) -> bool:
    """Tell whether the batches have the same shapes, types and labels."""

    def form(pair: ResultKey) -> object:
        (stage,) = analysis.run.stages(pair)
        arrays = [(array["shape"], array["dtype"]) for array in stage["arrays"]]
        labels = [array["sha256"] for array in stage["arrays"] if not can_be_image(array)]
        return arrays, labels, stage["text_sha256"]

    return form(patched) == form(plain)
