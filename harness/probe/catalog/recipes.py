"""The recipes: the source text of each way to turn an image file into a normalized tensor.

A recipe has no code but its text, which the probe executes and the advice prints. The text defines
`load(path)`. All recipes draw from torch's generator exactly as torchvision's transforms do, so one
seed gives all of them the same crop and flip. The host imports this file too.
"""

from __future__ import annotations

from typing import Iterable, NamedTuple

from .optional import OPTIONAL_PACKAGES

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
TRAIN, EVAL = "train", "eval"
REFERENCE = "pil"
# From here on, torchvision has v2 with `ToDtype(scale=)`, and its torch resizes uint8 quickly.
_UINT8 = (0, 16)


class LoaderRecipe(NamedTuple):
    description: str
    code: str
    # The keys of OPTIONAL_PACKAGES that it imports.
    modules: tuple[str, ...] = ()
    # The oldest torchvision that it runs on.
    torchvision: tuple[int, int] = (0, 0)

    def packages(self, installed: Iterable[str] = ()) -> list[str]:
        """List what it needs from PyPI, besides torch, torchvision, NumPy and Pillow.

        A module that comes with another of the `installed` packages needs nothing.
        """
        every = (OPTIONAL_PACKAGES[module].names for module in self.modules)
        return [usual for usual, *others in every if not set(installed).intersection(others)]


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


def _classic(task: str) -> LoaderRecipe:
    compose = _COMPOSE.format(_TRANSFORMS[task].format(""), "T.ToTensor()")
    head = f"from PIL import Image\nfrom torchvision import transforms as T\n{compose}"
    code = _text(head, 'return transform(Image.open(path).convert("RGB"))')
    return LoaderRecipe("PIL decodes, and the v1 transforms work on its image", code)


def _v2(task: str, title: str, imports: str, decode: str, *modules: str) -> LoaderRecipe:
    geometry = _TRANSFORMS[task].format(", antialias=True")
    compose = _COMPOSE.format(geometry, "T.ToDtype(torch.float32, scale=True)")
    head = f"{imports}\nfrom torchvision.transforms import v2 as T\n{compose}"
    code = _text(head, f"image = {decode}", "return transform(image)")
    return LoaderRecipe(f"{title} decodes, and v2 transforms work on uint8", code, modules, _UINT8)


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


class _Decoder(NamedTuple):
    title: str
    # For the first line of imports, and a line of its own.
    module: str
    imports: str
    # Sets `image` to an HWC array. With `header`, which sets `H` and `W`, it is at the scale 1/k.
    decode: str
    header: str = ""
    # Whether the array's channels are in the order BGR.
    reversed: bool = False


class _Resizer(NamedTuple):
    title: str
    module: str
    imports: str
    # For each task, sets `out` to a CHW array of uint8.
    steps: dict[str, str]
    torchvision: tuple[int, int] = (0, 0)


_PIL_IMPORT = "from PIL import Image"
_CV2_IMPORT = "cv2.setNumThreads(0)  # its threads would fight the DataLoader's workers"
_CV2_READ = "flag = {}\nimage = cv2.imread(str(path), flag | cv2.IMREAD_IGNORE_ORIENTATION)"
_BY_TORCHVISION = _Decoder(
    "torchvision",
    "",
    "from torchvision.io import ImageReadMode, read_image",
    "image = read_image(str(path), ImageReadMode.RGB).numpy().transpose(1, 2, 0)",
)
_BY_SIMPLEJPEG = _Decoder(
    "simplejpeg", "simplejpeg", "", 'image = simplejpeg.decode_jpeg(open(path, "rb").read())'
)
_BY_SIMPLEJPEG_REDUCED = _BY_SIMPLEJPEG._replace(
    title="simplejpeg, at a reduced scale,",
    header='data = open(path, "rb").read()\nH, W, _, _ = simplejpeg.decode_jpeg_header(data)',
    decode="image = simplejpeg.decode_jpeg(data, min_height=H // k, min_width=W // k)",
)
_BY_OPENCV = _Decoder(
    "OpenCV", "cv2", _CV2_IMPORT, _CV2_READ.format("cv2.IMREAD_COLOR"), reversed=True
)
_BY_OPENCV_REDUCED = _BY_OPENCV._replace(
    title="OpenCV, at a reduced scale,",
    imports=f"{_PIL_IMPORT}\n{_CV2_IMPORT}",
    header="with Image.open(path) as header:\n    W, H = header.size",
    decode=_CV2_READ.format('getattr(cv2, f"IMREAD_REDUCED_COLOR_{k}", cv2.IMREAD_COLOR)'),
)

_INTERPOLATE = 'out = F.interpolate({}, mode="bilinear", antialias=True).numpy()[0]'
_WITH_TORCH = _Resizer(
    "torch",
    "torch.nn.functional as F",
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
_WITH_OPENCV = _Resizer(
    "OpenCV",
    "cv2",
    "",
    {
        TRAIN: "out = cv2.resize(image[y:y+h, x:x+w], (224, 224)).transpose(2, 0, 1)",
        EVAL: "out = cv2.resize(image, (w, h))[y:y+224, x:x+224].transpose(2, 0, 1)",
    },
)
# For evaluation, `box` resizes only the part that the centre crop keeps.
_PIL_RESIZE = {
    TRAIN: "image = image.crop((x, y, x + w, y + h)).resize((224, 224), Image.BILINEAR)",
    EVAL: "X, Y = image.width / w, image.height / h\n"
    "box = x * X, y * Y, (x + 224) * X, (y + 224) * Y\n"
    "image = image.resize((224, 224), Image.BILINEAR, box)",
}
_FROM_PIL = "out = np.asarray(image).transpose(2, 0, 1)"
_WITH_PIL = _Resizer(
    "PIL",
    "",
    _PIL_IMPORT,
    {
        task: f"image = Image.fromarray(image)\n{resize}\n{_FROM_PIL}"
        for task, resize in _PIL_RESIZE.items()
    },
)


def _head(task: str, modules: list[str], *imports: str) -> str:
    first = ", ".join(sorted({"numpy as np", "torch", *filter(None, modules)}))
    lines = (f"import {first}", *imports, _STATISTICS, _RANDOM_BOX * (task == TRAIN))
    return "\n".join(filter(None, lines))


def _mixed(task: str, decoder: _Decoder, resizer: _Resizer) -> LoaderRecipe:
    geometry = _GEOMETRY[task].format("H, W")
    if decoder.header:
        steps = [decoder.header, geometry, _SCALES[task], decoder.decode, _SHRINK_BOX[task]]
    elif task == TRAIN:
        steps = [decoder.decode, _GEOMETRY[task].format("*image.shape[:2]")]
    else:
        steps = [decoder.decode, "H, W, _ = image.shape", geometry]
    steps += [resizer.steps[task], "out = out[::-1]  # BGR to RGB" * decoder.reversed]
    head = _head(task, [decoder.module, resizer.module], decoder.imports, resizer.imports)
    return LoaderRecipe(
        f"{decoder.title} decodes, {resizer.title} resizes uint8, and NumPy normalizes",
        _text(head, *steps, _FINISH[task]),
        (decoder.module,) if decoder.module else (),
        resizer.torchvision,
    )


def _pil_alone(task: str, draft: bool) -> LoaderRecipe:
    steps = ["image = Image.open(path)", "W, H = image.size", _GEOMETRY[task].format("H, W")]
    if draft:
        steps += [_SCALES[task], 'image.draft("RGB", (W // k, H // k))']
        # Only a JPEG has been reduced.
        steps += ["k = round(W / image.width)", _SHRINK_BOX[task]] * (task == TRAIN)
    steps += ['image = image if image.mode == "RGB" else image.convert("RGB")']
    steps += [_PIL_RESIZE[task], _FROM_PIL, _FINISH[task]]
    how = "decodes at a reduced scale" if draft else "decodes"
    code = _text(_head(task, [], _PIL_IMPORT), *steps)
    return LoaderRecipe(f"PIL {how} and resizes, and NumPy normalizes", code)


def _recipes(task: str) -> dict[str, LoaderRecipe]:
    """List the reference first. Of recipes that tie the earlier is advised, so short ones and
    those that need no further package come early.
    """
    return {
        REFERENCE: _classic(task),
        "torchvision": _v2(
            task,
            "torchvision",
            f"import torch\n{_BY_TORCHVISION.imports}",
            "read_image(str(path), ImageReadMode.RGB)",
        ),
        "pil-tuned": _pil_alone(task, draft=False),
        "pil-draft": _pil_alone(task, draft=True),
        "torchvision-tuned": _mixed(task, _BY_TORCHVISION, _WITH_TORCH),
        "torchcodec": _v2(
            task,
            "TorchCodec",
            "import torch\nfrom torchcodec.decoders import decode_image",
            "decode_image(path)",
            "torchcodec",
        ),
        "simplejpeg": _v2(
            task,
            "simplejpeg",
            "import simplejpeg, torch",
            'simplejpeg.decode_jpeg(open(path, "rb").read())\n'
            "image = torch.from_numpy(image).permute(2, 0, 1)",
            "simplejpeg",
        ),
        "simplejpeg-tuned": _mixed(task, _BY_SIMPLEJPEG, _WITH_TORCH),
        "simplejpeg-pil": _mixed(task, _BY_SIMPLEJPEG, _WITH_PIL),
        "simplejpeg-reduced": _mixed(task, _BY_SIMPLEJPEG_REDUCED, _WITH_TORCH),
        "opencv": _mixed(task, _BY_OPENCV, _WITH_OPENCV),
        "opencv-torch": _mixed(task, _BY_OPENCV, _WITH_TORCH),
        "opencv-reduced": _mixed(task, _BY_OPENCV_REDUCED, _WITH_OPENCV),
    }


# By task, and then by backend.
RECIPES = {task: _recipes(task) for task in (TRAIN, EVAL)}
