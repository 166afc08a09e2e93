"""The packages whose histories are made up, and the commits that are planted in them."""

import re

from benchmarks.histories import (
    Edit,
    Files,
    Plant,
    Project,
    append,
    debian_source,
    sdist,
    substitute,
)

# Each turn waits for a multiplication. The cost of a bare addition varies severalfold by CPU.
_SPIN = """
static __attribute__((noinline)) void check_rows(void) {
    volatile unsigned long sum = 0;
    for (unsigned long i = 0; i < %d; i++) sum = sum * i + 1;
}
"""


def _breakage(path: str, line: str) -> tuple[Edit, Edit]:
    return append(path, line), substitute(path, re.escape(line), "")


def _slow_c(path: str, definition: str, turns: int) -> Plant:
    """Make the function whose definition starts so call one that only takes time."""
    pattern = rf"(?s)({re.escape(definition)}.*?\{{\n)"
    edit = substitute(path, pattern, rf"{_SPIN % turns}\1    check_rows();\n")
    return Plant(edit, "time", "check_rows")


def _slow_python(path: str, after: str, depth: int, turns: int) -> Plant:
    """Call a function that only takes time, at the place where a pattern ends."""

    def edit(files: Files) -> None:
        substitute(path, after, rf"\1{'    ' * depth}_check_size()\n")(files)
        append(path, f"\n\ndef _check_size():\n    return sum(n for n in range({turns}))\n")(files)

    return Plant(edit, "time", "_check_size")


_IMAGE, _RESIZE = "src/PIL/Image.py", r'(?s)(    def resize\(.*?""".*?"""\n)'

PILLOW = Project(
    "pillow",
    """\
from PIL import Image, ImageOps

IMAGE = Image.effect_mandelbrot((320, 240), (-2, -1, 1, 1), 60).convert("RGB")


def run():
    return ImageOps.invert(IMAGE.crop((10, 10, 300, 230)).resize((160, 120), Image.BILINEAR))
""",
    lambda: sdist("pillow", "12.1.1"),
    {
        **{f"src/libImaging/{name}.c": 0.25 / 3 for name in ("Offset", "Negative", "ModeFilter")},
        "src/PIL/ImageStat.py": 0.25,
        "docs/notes.txt": 0.5,
    },
    *_breakage("src/libImaging/Blend.c", "#error unfinished\n"),
    {
        "Refuse to resize": Plant(
            substitute(_IMAGE, _RESIZE, r"\1        raise ValueError('too small')\n"), "error"
        ),
        "Invert to 250": Plant(
            substitute(
                "src/PIL/ImageOps.py",
                r"(?s)(def invert\(.*?)range\(255, -1, -1\)",
                r"\1[250, *range(254, -1, -1)]",
            ),
            "output",
        ),
        "Check the rows in C": _slow_c("src/libImaging/Crop.c", "Imaging\nImagingCrop(", 150_000),
        "Check the size in Python": _slow_python(_IMAGE, _RESIZE, 2, 8000),
    },
)

LIBJPEG_TURBO = Project(
    "libjpeg-turbo",
    """\
import io

from PIL import Image

FILE = io.BytesIO()
Image.effect_mandelbrot((320, 240), (-2, -1, 1, 1), 60).convert("RGB").save(FILE, "JPEG")


def run():
    return Image.open(io.BytesIO(FILE.getvalue())).convert("RGB")
""",
    lambda: debian_source("libjpeg-turbo"),
    {"jcomapi.c": 0.25, "jutils.c": 0.25, "ChangeLog.md": 0.5},
    *_breakage("jdcoefct.c", "#error unfinished\n"),
    {
        "Start with the fast transform": Plant(
            substitute("jdapimin.c", "= JDCT_DEFAULT", "= JDCT_IFAST"), "output"
        ),
        "Check the rows in C": _slow_c(
            "jdapistd.c", "GLOBAL(boolean)\njpeg_start_decompress(", 150_000
        ),
    },
)

_MODULE, _GET = "imagesize/imagesize.py", r'(?s)(\ndef get\(.*?""".*?"""\n)'

# A small package of plain Python, which reads the size of an image from its header.
IMAGESIZE = Project(
    "imagesize",
    """\
import io

import imagesize

GIF = b"GIF89a" + bytes([30, 0, 20, 0]) + bytes(30)


def run():
    return [imagesize.get(io.BytesIO(GIF)) for _ in range(100)][0]
""",
    lambda: sdist("imagesize", "1.4.1"),
    {_MODULE: 0.5, "docs/notes.txt": 0.5},
    *_breakage("setup.py", "raise SystemExit('unfinished')\n"),
    {
        "Refuse every file": Plant(
            substitute(_MODULE, _GET, r"\1    raise ValueError('no image')\n"), "error"
        ),
        "Give the height first": Plant(
            substitute(_MODULE, "return width, height", "return height, width"), "output"
        ),
        "Check the size in Python": _slow_python(_MODULE, _GET, 1, 200),
    },
)
