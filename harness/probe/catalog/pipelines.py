"""The pipelines of the transforms suite. Each makes a normalized tensor from an image file.

The host imports this file too, so import libraries only inside functions.
"""

from __future__ import annotations

import inspect
from typing import Any, Callable, NamedTuple

from ..protocol.failures import Skip
from .decoders import PIL, TORCHVISION, Decoder
from .libraries import require
from .stages import Stage

MEAN, STD = 0.1, 0.2
# The scale and offset that turn a stage's values into 0-255 levels.
UNIT = (255.0, 0.0)
NORMALIZED = (255 * STD, 255 * MEAN)


class TransformPipeline(NamedTuple):
    decoder: Decoder
    # Makes the stages that follow decoding, for a height and width.
    stages: Callable[[list[int]], list[Stage]]
    description: str
    # The same work as a user types it: from `path`, `size`, `mean` and `std` to `tensor`.
    code: str


def _tensor_resize(size: list[int]) -> Stage:
    """Resize without antialiasing in every cell. The default changed in torchvision 0.17."""
    resize = require("torchvision.transforms").Resize
    has_choice = "antialias" in inspect.signature(resize.__init__).parameters
    return Stage("resize", resize(size, antialias=False) if has_choice else resize(size), UNIT)


def _normalize(transforms: Any) -> Stage:
    return Stage("normalize", transforms.Normalize([MEAN] * 3, [STD] * 3), NORMALIZED)


def _pil(size: list[int]) -> list[Stage]:
    v1 = require("torchvision.transforms")
    to_float = Stage("to-float", v1.ToTensor(), UNIT)
    return [Stage("resize", v1.Resize(size)), to_float, _normalize(v1)]


def _pil_tensor(size: list[int]) -> list[Stage]:
    v1 = require("torchvision.transforms")
    return [Stage("to-float", v1.ToTensor(), UNIT), _tensor_resize(size), _normalize(v1)]


def _tensor(size: list[int]) -> list[Stage]:
    v1 = require("torchvision.transforms")
    to_float = Stage("to-float", v1.ConvertImageDtype(require("torch").float), UNIT)
    return [to_float, _tensor_resize(size), _normalize(v1)]


def _scripted(size: list[int]) -> list[Stage]:
    torch = require("torch")
    module = torch.nn.Sequential(*(stage.apply for stage in _tensor(size)))
    try:
        return [Stage("scripted", torch.jit.script(module), NORMALIZED)]
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise Skip(f"torch.jit.script does not work here: {cause}") from error


def _v2_uint8(size: list[int]) -> list[Stage]:
    series = tuple(int(number) for number in require("torchvision").__version__.split(".")[:2])
    if series < (0, 16):
        raise Skip("the v2 uint8 transforms need torchvision 0.16")
    v2 = require("torchvision.transforms.v2")
    to_float = Stage("to-float", v2.ToDtype(require("torch").float32, scale=True), UNIT)
    return [Stage("resize", v2.Resize(size, antialias=True)), to_float, _normalize(v2)]


def _pil_code(first: str, second: str) -> str:
    return f"""from PIL import Image
from torchvision import transforms as T
transform = T.Compose([{first},
    {second}, T.Normalize(mean, std)])
tensor = transform(Image.open(path).convert("RGB"))"""


def _torchvision_code(imports: str, first: str, second: str, scripted: bool = False) -> str:
    steps = f"{first},\n    {second}, T.Normalize(mean, std)"
    if scripted:
        transform = f"torch.jit.script(torch.nn.Sequential(\n    {steps}))"
    else:
        transform = f"T.Compose([{steps}])"
    return f"""import torch
from torchvision import io
{imports}
transform = {transform}
tensor = transform(io.read_image(path, io.ImageReadMode.RGB))"""


_V1 = "from torchvision import transforms as T"
_V2 = "from torchvision.transforms import v2 as T"
_FLOAT_FIRST = "T.ConvertImageDtype(torch.float)", "T.Resize(size, antialias=False)"
_RESIZE_FIRST = "T.Resize(size, antialias=True)", "T.ToDtype(torch.float, scale=True)"

# The first is the reference of its family.
PIPELINES = {
    "pil": TransformPipeline(
        PIL,
        _pil,
        "PIL.Image.open, Resize, ToTensor, Normalize",
        _pil_code("T.Resize(size)", "T.ToTensor()"),
    ),
    "pil-tensor": TransformPipeline(
        PIL,
        _pil_tensor,
        "PIL.Image.open, ToTensor, Resize(antialias=False), Normalize",
        _pil_code("T.ToTensor()", "T.Resize(size, antialias=False)"),
    ),
    "read-image": TransformPipeline(
        TORCHVISION,
        _tensor,
        "read_image, ConvertImageDtype, Resize(antialias=False), Normalize",
        _torchvision_code(_V1, *_FLOAT_FIRST),
    ),
    "read-image-jit": TransformPipeline(
        TORCHVISION,
        _scripted,
        "read_image, then under torch.jit.script: "
        "ConvertImageDtype, Resize(antialias=False), Normalize",
        _torchvision_code(_V1, *_FLOAT_FIRST, scripted=True),
    ),
    "v2-uint8": TransformPipeline(
        TORCHVISION,
        _v2_uint8,
        "read_image, v2.Resize(antialias=True) on uint8, v2.ToDtype, v2.Normalize",
        _torchvision_code(_V2, *_RESIZE_FIRST),
    ),
}
