"""The cases of the recipes suite."""

import itertools
from collections.abc import Iterator, Sequence

from harness.probe.catalog.optional import OPTIONAL_PACKAGES
from harness.probe.catalog.recipes import RECIPES, REFERENCE, TRAIN
from harness.suites.case import Case, Tier

RECIPES_SUITE = "recipes"
# For each size in an id: the set of the corpus, and how many crops of each image are timed.
SOURCES = {"500x375": ("scenes", 4), "2560x1600": ("large", 8)}
_DATA = "data"
_QUICK = (REFERENCE, "torchvision", "simplejpeg-tuned")
_DEFAULT = (*_QUICK, "torchcodec", "opencv", "simplejpeg")
# These gain on large images, or read the formats that simplejpeg does not.
_WITH_OTHER_IMAGES = ("torchvision-tuned", "pil-draft", "simplejpeg-reduced", "opencv-reduced")


def recipe_cases(
    cores: int, data: bool, workers: Sequence[int] = (), sources: Sequence[str] = ()
) -> Iterator[Case]:
    usual, *_ = SOURCES
    sizes, counts = [_DATA] if data else sources or list(SOURCES), workers or (0, min(4, cores))
    for size, count, task in itertools.product(sizes, counts, RECIPES):
        images, crops = SOURCES.get(size, (None, 1))
        place = f"{size}/w{count}" if count else f"{size}/t1"
        # What the user chose always runs. Otherwise only training is timed in a DataLoader.
        runs = (sources or size == sizes[0]) and (workers or not count or task == TRAIN)
        first = (size, count, task) == (sizes[0], counts[0], TRAIN)
        default = _DEFAULT if size == usual else _DEFAULT + _WITH_OTHER_IMAGES
        for backend, recipe in RECIPES[task].items():
            tier = Tier.DEFAULT if runs and backend in default else Tier.FULL
            repeats = crops if task == TRAIN or count else 1
            yield Case(
                f"{RECIPES_SUITE}/{task}/{backend}/{place}",
                RECIPES_SUITE,
                {"task": task, "backend": backend, "repeats": repeats, "workers": count},
                Tier.QUICK if first and backend in _QUICK else tier,
                images,
                family=f"{RECIPES_SUITE}/{task}/{place}",
                workers=count,
                needs_torch=True,
                requirements=tuple(OPTIONAL_PACKAGES[m].requirement for m in recipe.modules),
                imports=recipe.modules,
            )
