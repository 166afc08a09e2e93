"""Run in a cell with torch: print how far each recipe is from the reference, on odd shapes."""

import json
import tempfile

import torch
from PIL import Image

from harness import fast_images
from harness.probe.catalog.recipes import RECIPES, STD
from harness.probe.suites.recipes import seeded

# Tiny, tall, so wide that no random crop fits, and large enough for a reduced scale.
SHAPES = ((9, 7), (251, 377), (900, 40), (1290, 1100))
LEVELS = 255 * torch.tensor(STD)[:, None, None]

torch.set_num_threads(1)
folder, ramp = tempfile.mkdtemp(), Image.linear_gradient("L")
# It is smooth, so only another crop or flip makes a large difference.
smooth = Image.merge("RGB", (ramp, ramp.rotate(90), Image.radial_gradient("L")))
items = []
for number, shape in enumerate(SHAPES):
    smooth.resize(shape).save(f"{folder}/{number}.jpg", quality=95)
    items += [(f"{folder}/{number}.jpg", 3 * number + seed) for seed in range(3)]

# fast_images installs itself in the process, so its recipes go last.
recipes = [recipe for own in RECIPES.values() for recipe in own.values()]
found, references = {"libturbojpeg": fast_images.turbojpeg_path()}, {}
for recipe in sorted(recipes, key=lambda recipe: recipe.uses_fast_images):
    name = f"{recipe.task}/{recipe.backend.name}"
    tensors = list(map(seeded(recipe), items if recipe.task == "train" else items[::3]))
    assert {(t.shape, t.dtype) for t in tensors} == {((3, 224, 224), torch.float32)}, name
    reference = references.setdefault(recipe.task, tensors)
    differences = ((a - b).abs() * LEVELS for a, b in zip(tensors, reference))
    found[name] = round(max(float(each.max()) for each in differences), 2)
print(json.dumps(found))
