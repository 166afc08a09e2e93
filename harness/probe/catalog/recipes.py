"""The recipes: the source text of each way to turn an image file into a normalized tensor.

A recipe has no code but its text, which the probe executes and the advice prints. The text defines
`load(path)`. All recipes draw from torch's generator exactly as torchvision's transforms do, so one
seed gives all of them the same crop and flip. The host imports this file too.

Each decoder lists its own backends, in decoders.py. This file has the steps that follow decoding.
"""

from __future__ import annotations

from typing import Iterable, NamedTuple

from .backends import Backend, DecoderCode, Resizer
from .decoders import DECODERS, NO_OPENCV_THREADS, OPENCV, PIL, Decoder
from .libraries import DecoderPackage

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
TRAIN, EVAL = "train", "eval"
REFERENCE = "pil"
# From here on, torchvision has v2 with `ToDtype(scale=)`, and its torch resizes uint8 quickly.
_UINT8 = (0, 16)


class LoaderRecipe(NamedTuple):
    backend: Backend
    description: str
    code: str
    # What it imports, besides torch, torchvision, NumPy and Pillow.
    needs: tuple[DecoderPackage, ...] = ()
    # The oldest torchvision that it runs on.
    torchvision: tuple[int, int] = (0, 0)

    @property
    def modules(self) -> tuple[str, ...]:
        return tuple(package.module for package in self.needs)

    def packages(self, installed: Iterable[str] = ()) -> list[str]:
        """List what to install from PyPI.

        A module that comes with another of the `installed` packages needs nothing.
        """
        present = set(installed)
        return [each.names[0] for each in self.needs if present.isdisjoint(each.names[1:])]


def _packages_of(*decoders: Decoder | None) -> tuple[DecoderPackage, ...]:
    return tuple(dict.fromkeys(each.package for each in decoders if each and each.package))


def _imports(modules: Iterable[str], *more: str) -> str:
    """Import the modules in one line, and add each line of `more` once."""
    first = "import " + ", ".join(sorted(set(modules)))
    lines = [line for text in more for line in text.splitlines()]
    return "\n".join(dict.fromkeys([first, *lines]))


def _text(head: str, *steps: str) -> str:
    """Join the imports and definitions in `head` with the steps, which are the body of `load`."""
    body = [f"    {line}" for step in steps if step for line in step.split("\n")]
    return "\n".join([head.strip(), "def load(path):", *body])


# Recipes made of torchvision's transforms.

_TRANSFORMS = {
    TRAIN: "T.RandomResizedCrop(224{}), T.RandomHorizontalFlip()",
    EVAL: "T.Resize(256{}), T.CenterCrop(224)",
}
_COMPOSE = f"""transform = T.Compose([
    {{}},
    {{}},
    T.Normalize({MEAN}, {STD})])"""


def _classic(task: str, backend: Backend) -> LoaderRecipe:
    compose = _COMPOSE.format(_TRANSFORMS[task].format(""), "T.ToTensor()")
    head = f"from PIL import Image\nfrom torchvision import transforms as T\n{compose}"
    code = _text(head, 'return transform(Image.open(path).convert("RGB"))')
    return LoaderRecipe(backend, "PIL decodes, and the v1 transforms work on its image", code)


def _v2(task: str, backend: Backend, decoder: Decoder, code: DecoderCode) -> LoaderRecipe:
    geometry = _TRANSFORMS[task].format(", antialias=True")
    compose = _COMPOSE.format(geometry, "T.ToDtype(torch.float32, scale=True)")
    transforms = "from torchvision.transforms import v2 as T"
    imports = _imports(["torch", *code.modules], code.imports, transforms)
    steps = [code.setup, f"image = {code.image}"]
    if code.gives == "BGR array":
        steps.append("image = image[..., ::-1].copy()  # BGR to RGB")
    if code.gives != "tensor":
        steps.append("image = torch.from_numpy(image).permute(2, 0, 1)")
    return LoaderRecipe(
        backend,
        f"{decoder.title} decodes, and v2 transforms work on uint8",
        _text(f"{imports}\n{compose}", *steps, "return transform(image)"),
        _packages_of(decoder),
        _UINT8,
    )


# Tuned recipes. They crop before they convert, stay in uint8 until the last line, and call torch as
# seldom as they can: on a small image, its calls cost more than the arithmetic.

_STATISTICS = f"""mean = 255 * np.float32({MEAN})[:, None, None]
std = 255 * np.float32({STD})[:, None, None]"""
_RANDOM_BOX = """def random_box(H, W):  # RandomResizedCrop's draws, without its overhead
    for a, r in (torch.rand(2).tolist() for _ in range(10)):
        a, r = H * W * (0.08 + 0.92 * a), 0.75 * (16 / 9) ** r
        h, w = round((a / r) ** 0.5), round((a * r) ** 0.5)
        if 0 < h <= H and 0 < w <= W:
            return *(int(torch.randint(n + 1, ())) for n in (H-h, W-w)), h, w
    h, w = min(H, round(W * 4 / 3)), min(W, round(H * 4 / 3))
    return (H - h) // 2, (W - w) // 2, h, w"""
# For training, these give the box to crop. For evaluation: the size to resize to, and the corner.
_GEOMETRY = {
    TRAIN: "y, x, h, w = random_box({0})",
    EVAL: "h, w = (256 * n // min({0}) for n in ({0}))\n"
    "y, x = round((h - 224) / 2), round((w - 224) / 2)",
}
# The copy makes the channels planar while they are still bytes. Only one float array is made.
_NORMALIZE = "out = out{}.copy() - mean\nreturn torch.from_numpy(np.divide(out, std, out))"
_FINISH = {
    TRAIN: _NORMALIZE.format("[..., ::-1 if torch.rand(1).item() < 0.5 else 1]"),
    EVAL: _NORMALIZE.format(""),
}
# The largest scale of 1/8, 1/4 and 1/2 that leaves no fewer pixels than the result has.
_SCALE = "k = max(k for k in (1, 2, 4, 8) if k == 1 or {} >= {} * k)"
_SCALES = {TRAIN: _SCALE.format("min(h, w)", 224), EVAL: _SCALE.format("min(H, W)", 256)}
_SHRINK_BOX = {TRAIN: "y, x, h, w = y // k, x // k, h // k, w // k", EVAL: ""}


class _ResizerCode(NamedTuple):
    title: str
    # As in DecoderCode.
    modules: tuple[str, ...]
    imports: str
    # For each task, sets `out` to a CHW array of uint8.
    steps: dict[str, str]
    torchvision: tuple[int, int] = (0, 0)
    # The decoder whose library it uses.
    library: Decoder | None = None


_PIL_IMPORT = "from PIL import Image"
_INTERPOLATE = 'out = F.interpolate({}, mode="bilinear", antialias=True).numpy()[0]'
_WITH_TORCH = _ResizerCode(
    "torch",
    ("torch.nn.functional as F",),
    "",
    {
        TRAIN: "out = torch.from_numpy(image[None, y:y+h, x:x+w].copy().transpose(0,3,1,2))\n"
        + _INTERPOLATE.format("out, 224"),
        EVAL: "out = torch.from_numpy(image[None].transpose(0, 3, 1, 2))\n"
        + _INTERPOLATE.format("out, (h, w)")
        + "\nout = out[:, y:y+224, x:x+224]",
    },
    _UINT8,
)
_WITH_OPENCV = _ResizerCode(
    "OpenCV",
    ("cv2",),
    NO_OPENCV_THREADS,
    {
        TRAIN: "out = cv2.resize(image[y:y+h, x:x+w], (224, 224)).transpose(2, 0, 1)",
        EVAL: "out = cv2.resize(image, (w, h))[y:y+224, x:x+224].transpose(2, 0, 1)",
    },
    library=OPENCV,
)
# For evaluation, `box` resizes only the part that the centre crop keeps.
_PIL_RESIZE = {
    TRAIN: "image = image.crop((x, y, x + w, y + h)).resize((224, 224), Image.BILINEAR)",
    EVAL: "X, Y = image.width / w, image.height / h\n"
    "box = x * X, y * Y, (x + 224) * X, (y + 224) * Y\n"
    "image = image.resize((224, 224), Image.BILINEAR, box)",
}
_FROM_PIL = "out = np.asarray(image).transpose(2, 0, 1)"
_WITH_PIL = _ResizerCode(
    "PIL",
    (),
    _PIL_IMPORT,
    {
        task: f"image = Image.fromarray(image)\n{resize}\n{_FROM_PIL}"
        for task, resize in _PIL_RESIZE.items()
    },
)
_RESIZERS = {Resizer.TORCH: _WITH_TORCH, Resizer.OPENCV: _WITH_OPENCV, Resizer.PIL: _WITH_PIL}


def _tuned_head(task: str, modules: Iterable[str], *imports: str) -> str:
    parts = [_imports(["numpy as np", "torch", *modules], *imports), _STATISTICS]
    if task == TRAIN:
        parts.append(_RANDOM_BOX)
    return "\n".join(parts)


def _tuned(task: str, backend: Backend, decoder: Decoder, code: DecoderCode) -> LoaderRecipe:
    resizer, geometry = _RESIZERS[backend.resizer], _GEOMETRY[task].format("H, W")
    to_array = ".numpy().transpose(1, 2, 0)" if code.gives == "tensor" else ""
    decode = [code.setup, f"image = {code.image}{to_array}"]
    if backend.reduced:
        steps = [code.header, geometry, _SCALES[task], *decode, _SHRINK_BOX[task]]
    elif task == TRAIN:
        steps = [*decode, _GEOMETRY[task].format("*image.shape[:2]")]
    else:
        steps = [*decode, "H, W, _ = image.shape", geometry]
    steps.append(resizer.steps[task])
    if code.gives == "BGR array":
        steps.append("out = out[::-1]  # BGR to RGB")
    head = _tuned_head(task, code.modules + resizer.modules, code.imports, resizer.imports)
    title = f"{decoder.title}, at a reduced scale," if backend.reduced else decoder.title
    return LoaderRecipe(
        backend,
        f"{title} decodes, {resizer.title} resizes uint8, and NumPy normalizes",
        _text(head, *steps, _FINISH[task]),
        _packages_of(decoder, resizer.library),
        resizer.torchvision,
    )


def _pil_alone(task: str, backend: Backend) -> LoaderRecipe:
    steps = ["image = Image.open(path)", "W, H = image.size", _GEOMETRY[task].format("H, W")]
    if backend.reduced:
        steps += [_SCALES[task], 'image.draft("RGB", (W // k, H // k))']
        if task == TRAIN:
            # Only a JPEG has been reduced.
            steps += ["k = round(W / image.width)", _SHRINK_BOX[task]]
    steps += ['image = image if image.mode == "RGB" else image.convert("RGB")']
    steps += [_PIL_RESIZE[task], _FROM_PIL, _FINISH[task]]
    how = "decodes at a reduced scale" if backend.reduced else "decodes"
    code = _text(_tuned_head(task, [], _PIL_IMPORT), *steps)
    return LoaderRecipe(backend, f"PIL {how} and resizes, and NumPy normalizes", code)


def write_recipe(task: str, decoder: Decoder, backend: Backend) -> LoaderRecipe:
    if decoder is PIL:
        if backend.resizer is Resizer.V1:
            return _classic(task, backend)
        return _pil_alone(task, backend)
    code = decoder.reduced_code if backend.reduced else decoder.code
    if code is None:
        raise ValueError(f"The decoder {decoder.name} has no code for its backend {backend.name}.")
    if backend.resizer is Resizer.V2:
        return _v2(task, backend, decoder, code)
    return _tuned(task, backend, decoder, code)


def _recipes(task: str) -> dict[str, LoaderRecipe]:
    """List the reference first.

    Of recipes that tie, the earlier is advised. So those that need no further package come first,
    and then the short ones before the tuned ones.
    """
    recipes = [
        write_recipe(task, decoder, backend)
        for decoder in DECODERS.values()
        for backend in decoder.backends
    ]
    recipes.sort(key=lambda recipe: (bool(recipe.needs), recipe.backend.resizer in _RESIZERS))
    return {recipe.backend.name: recipe for recipe in recipes}


# By task, and then by backend.
RECIPES = {task: _recipes(task) for task in (TRAIN, EVAL)}
