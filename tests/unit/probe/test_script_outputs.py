"""Scripts are inspected in this process, once with B false and once with B true."""

import contextlib
import sys
import tempfile
import warnings

import pytest

from harness.analysis.document import phrases
from harness.analysis.outputs.compare import compare_outputs, output_fields
from harness.analysis.outputs.pixels import PixelComparer
from harness.probe.outputs import lazy, values
from harness.probe.outputs import stages as outputs
from harness.probe.protocol.calls import differing_parts
from harness.probe.protocol.failures import Failure
from harness.probe.suites import script
from harness.probe.timing import growth
from harness.suites.image_outputs import mark_images

PRELUDE = """
import asyncio, collections, dataclasses, enum, functools, io, itertools, json, os, pathlib
import random, sys, tempfile, types
import numpy as np
from PIL import Image
CALL, KEPT = itertools.count(1), []
PHOTO = np.random.default_rng(0).integers(20, 230, (24, 32, 3), dtype="u1")
MASK = np.kron(np.arange(12).reshape(3, 4), np.ones((8, 8))).astype("u1")
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
def image(levels=40):
    return Image.fromarray(PHOTO - np.uint8(B) * np.uint8(min(levels, 20)))
def encoded(picture, **how):
    picture.save(stream := io.BytesIO(), "PNG", **how)
    return stream
def padded(box):
    rows = box * np.arange(1, 3)[:, None] // 2 if box.max() > 1 else box * [[0.5], [1]]
    return np.array([[*rows, *[0 * box] * 18]] * 16)
def texts(**entries):
    info = __import__("PIL.PngImagePlugin").PngImagePlugin.PngInfo()
    for entry in entries.items():
        info.add_text(*entry)
    return info
def gps(degrees):
    exif = Image.Exif()
    exif[34853] = {2: (float(degrees), 0.0, 0.0)}
    return exif
def turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif
def palette(indices, colours=None):
    picture = Image.frombytes("P", (32, 24), indices.tobytes())
    colours and picture.putpalette(colours)
    return picture
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(script, "MOST_CALLS", 12)
    monkeypatch.setattr(values, "FIRST_ITEMS", 10)
    monkeypatch.setattr(lazy, "MOST_ITEMS", 100)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in ("path", "argv", "meta_path"):
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))
    (tmp_path / "own/given").mkdir(parents=True)
    (tmp_path / "own/given/note.txt").write_text("given")
    (tmp_path / "own/beside_it.py").write_text("def run():\n    return 7\n")

    def load(code, changed=False):
        """Take a whole script, or the expression that its run() returns."""
        code = code if "\n" in code else f"def run():\n    return {code}"
        (tmp_path / "own/case.py").write_text(f"B = {int(changed)}{PRELUDE}{code}")
        monkeypatch.chdir(tempfile.mkdtemp(prefix="case-"))
        with warnings.catch_warnings():
            return script.make({"path": "case.py"}, str(tmp_path / "own"))

    return load


@pytest.fixture
def compare(load):
    kept = outputs.Outputs()

    def inspect(code, changed):
        workload, found = load(code, changed), outputs.Outputs()
        found.keep = kept.keep
        # pytest's own sys.stdout does not write to descriptor 1.
        with open(1, "w", closefd=False) as stdout, contextlib.redirect_stdout(stdout):
            workload.inspect(found)
            workload.inspect_later_calls(found)
        return found.stage("run")

    def compare(code, twice=False, blob=kept.blob, edit=lambda stage: stage, images=()):
        stages = [inspect(code, changed) for changed in (True, False)]
        for stage, changed in zip(stages, (True, False), strict=True) if twice else ():
            stage["unsteady"] = differing_parts(stage, inspect(code, changed))
            stage["repeatable"] = not stage["unsteady"]
        mark_images(stages, images)
        differences = compare_outputs(PixelComparer(blob), stages[:1], [edit(stages[1])])
        return output_fields(differences, 2)

    return compare


def returning(setup, value):
    return f"{setup}\ndef run():\n    return {value}"


HOLDERS = [
    "types.SimpleNamespace(image=X, label=1)",
    "collections.namedtuple('Pair', 'image label')(X, 1)",
    "dataclasses.make_dataclass('S', ['image'], slots=True)(X)",
    "__import__('attrs').make_class('A', ['image'], slots=True)(X)",
    "type('Hidden', (types.SimpleNamespace,), {'__repr__': lambda _: 'same'})(image=X)",
    "type('Shared', (), {'image': X})()",
    "type('Computed', (), {'image': property(lambda _: X)})()",
    "type('Batches', (), {'__iter__': lambda _: iter([X])})()",
    "collections.defaultdict(list, a=[collections.deque([X])])",
    "{'a': X}.values()",
    "{'a': X}.items()",
    "types.MappingProxyType({'a': X})",
    "itertools.islice([X], 1)",
    "zip('a', map(lambda _: (X for _ in 'b'), 'c'))",
    "itertools.chain(range(50), [X])",
    "np.array([None, {'a': X}], dtype=object)",
    "asyncio.sleep(0, X)",
    "ValueError(X)",
    "(lambda held: held.append(held) or held)([X])",
    "encoded(X)",
    "Image.open(encoded(X))",
    "X.save('out.png')",
    "os.makedirs('a/b', exist_ok=True) or X.save('a/b/out.bmp')",
    "X.save('given/out.png')",
    "np.savez_compressed('out.npz', pixels=X)",
    "X.save(path := tempfile.mkstemp('.png')[1]) or path",
    "X.save(path := tempfile.gettempdir() + '/fixed.png') or path",
    "X.save((folder := tempfile.mkdtemp()) + '/a.png') or folder",
    "type('Dataset', (), {'__len__': lambda _: 2, '__getitem__': lambda *_: X})()",
    "__import__('base64').b64encode(encoded(X).getvalue()).decode()",
]


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_image_is_found_and_measured_wherever_it_is(compare, holder):
    large, small = (compare(holder.replace("X", f"image({levels})")) for levels in (20, 1))
    assert (large["output_changed"], large["max_abs_diff"]) == (True, 20)
    assert (small["output_changed"], small["max_abs_diff"]) == (False, 1)


DEEP_PNG = """
import struct, zlib
def png(values):
    rows = b"".join(b"\\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBBBB", 32, 24, 16, 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    data = b"\\x89PNG\\r\\n\\x1a\\n" + b"".join(framed)
    Image.open(io.BytesIO(data)).load()
    return data
"""
CHANGED = [
    "enum.Enum('Kind', 'cat dog')(1 + B)",
    "range(3 + B)",
    "frozenset({1, 2 + B})",
    "b'raw' * (1 + B)",
    "__import__('datetime').date(2020, 1, 1 + B)",
    "10**5000 + B",
    "[0] * 100_000 + [B]",
    "np.array(['cat', 'dog' if B else 'cow'])",
    "np.array([(1, B)], dtype=[('a', 'i4'), ('b', 'f4')])",
    "np.array([1 + 1j * B])",
    "np.ma.array([1, 2], mask=[0, B])",
    "np.array([2**60 + B])",
    "np.where(PHOTO > 228, np.nan if B else 1, PHOTO / 255)",
    "__import__('scipy.sparse').sparse.csr_matrix(np.eye(3) * (1 + B))",
    "np.arange(4) + B",
    "np.arange(200, dtype='u1') + B",
    "MASK + B",
    "MASK.astype('i8')[None] * 100 + B",
    "(MASK * 11 + B).astype('u2')",
    "(MASK + B) / 255",
    "(MASK + B).astype('f4')",
    "np.stack([MASK + B] * 3)",
    "Image.fromarray(MASK + B)",
    "Image.fromarray(MASK + B).save('out.png')",
    "{'mask': PHOTO[..., 0] + B}",
    "{'depth': PHOTO[..., 0].astype('u2') * 200 + B}",
    "{'mask': Image.fromarray(np.dstack([MASK * 20 + B] * 3))}",
    "np.stack([MASK // 4 * 50 + 40 + B] * 4)",
    "np.kron(np.arange(144).reshape(12, 12), np.ones((8, 8))).astype('u1') + B",
    "np.random.randint(0, 49408, (8, 77)).astype('u2') + B",
    "np.eye(10) * (0.9 - B / 200) + (0.1 + B / 200) / 10",
    "np.random.rand(24, 32, 2) * 60 - 30 + B",
    "np.random.rand(12, 17, 3) * [224, 224, 1] + [B, 0, 0]",
    "np.random.rand(8, 20, 4) * 200 + B",
    "(PHOTO + np.random.rand(24, 32, 3) + 3 * B) / 255 / 255",
    returning("LOG = open('labels.txt', 'w')", "LOG.write(str(B))"),
    "Image.new('1', (8, 8), B)",
    "palette(MASK + B)",
    "palette(MASK, [200, 9 + 30 * B, 0] * 12)",
    "Image.new('RGBA', (8, 8), (1, 2, 3, 200 + 9 * B))",
    "np.array([[10.5, 20, 110, 220]] * 30) + B / 4",
    "np.array([[[0.1, 0.2, 0.5, 0.7 + n / 99] for n in range(20)]] * 16) + B / 999",
    "PHOTO[:16, :17, :2] + B * 1.0",
    "padded(np.array([10.0, 20, 110, 220]) + B)",
    "padded(np.array([10, 20, 110, 220]) + B)",
    "padded(np.array([0.1, 0.2, 0.5, 0.7]) + B / 999)",
    "{'boxes': padded(np.array([110.0, 120, 30, 40]) + B)}",
    "np.stack([MASK + B] * 4).astype('f4')",
    "np.random.default_rng(0).normal(size=(16, 500)) + B / 999",
    "(PHOTO + 3 * B) / 255",
    "((PHOTO // 64 * 64 + 64.0 * B) / 255 - 0.4) / 0.3",
    "np.full((8, 8, 3), -1.2345 + B / 5)",
    "np.random.randint(0, 100, (16, 16), 'u1') + B",
    "np.random.randint(0, 5, (3, 16, 16), 'u1') + B",
    "np.random.randint(0, 100, (4, 16, 16), 'u1') + B",
    "np.random.randint(0, 200, (12, 4, 3), 'u1') + B",
    "np.random.randint(0, 200, (12, 17, 3)).astype('f4') + B",
    "np.stack([PHOTO, np.dstack([MASK * 20 + B, MASK, MASK])])",
    "(np.dstack([MASK * 20 + B] * 3) / 255 - MEAN) / STD",
    "Image.fromarray(np.dstack([MASK * 20 + B, MASK, MASK])).save('out.png')",
    "Image.fromarray(np.dstack([PHOTO, PHOTO[..., 0] + B]))",
    "PHOTO.astype('u2') * 257 + B",
    "PHOTO.astype('i8') + B",
    "np.random.uniform(1, 80, (48, 64)).astype('f4') + 1.5 * B",
    "np.random.rand(64, 128).astype('f4') + 0.007 * B",
    "(np.random.randn(64, 128) + 0.007 * B).astype('f2')",
    "np.random.uniform(-1, 1, (3, 24, 32)).astype('f4') + 0.001 * B",
    "np.zeros((3, 24, 32), 'f4') + 1e-6 * B",
    "PHOTO / 255 + 0.001 * B",
    "np.array([1e30, 1e-9, 2e-9 + 1e-11 * B], 'f4')",
    "np.array([1e9] * 99 + [0.5 + 1e-4 * B], 'f4')",
    "np.array([4_000_000 + B], 'f4')",
    "np.array([1500 + B], 'f2')",
    "np.array([np.inf if B else 1e308])",
    "0.3 + 1e-9 * B",
    "np.float32(0.3) + np.float32(1e-4 * B)",
    "[0.1 + 0.2 if B else 0.3, B]",
    "{0.1 + 0.2 if B else 0.3: 'key'}",
    "palette(MASK, [*range(9, 225, 6)]).remap_palette([*range(12)][:: (-1) ** B])",
    "encoded(image(0), icc_profile=bytes(200) * B)",
    "image(0).save('a.gif', save_all=True, append_images=[image(0).rotate(9)], duration=50 << B)",
    returning(DEEP_PNG, "png(PHOTO.astype('u2') * 256 + B)"),
    "image(0).save('a.tiff', dpi=(72, 72) if B else (50800, 50800))",
    "image(0).save('a.tiff', tiffinfo={33550: (0.5 + B, 0.5, 0.0)})",
    "image(0).save('a.png', dpi=(72 + 228 * B,) * 2)",
    "image(0).save('a.jpg', dpi=(72 + 228 * B,) * 2)",
    "image(0).save('a.jpg', comment=f'class {B}')",
    "image(0).save('a.png', pnginfo=texts(label=str(B)))",
    "image(0).save('a.jpg', exif=gps(48 + B))",
    "image(0).save('a.webp', exif=gps(48 + B))",
    "np.array([1e9] * 99 + [1e-7 * (1 + B)], 'f4')",
    "np.float32(np.random.rand(99, 5) * [4000, 4000, 4000, 4000, 1] + [0, 0, 0, 0, 1e-5 * B])",
    "Image.fromarray(PHOTO[..., 0] + B).convert('RGB')",
    "(np.dstack([PHOTO[..., 0] + B] * 3) / 255 - MEAN) / STD",
    "np.dstack([MASK + B, PHOTO[..., 1:]])",
    "np.array([10.5, 1500 + B], 'f2')",
    "np.array([[581929 + B, 0.93]], 'f4')",
    "image(0).save('a.gif', save_all=True, append_images=[image(0).rotate(9)], loop=B)",
    "Image.open(encoded(image(0), exif=turned(1 + 5 * B))).resize((16, 12))",
    "print(B)",
    "os.write(1, b'%d' % B) and None",
    "pathlib.Path('given/note.txt').write_text('abcd%d' % B)",
    "B and os.path.exists('given/note.txt') and os.remove('given/note.txt') or None",
    "image() if B else None",
    "[lambda: 0, B]",
    "(B for _ in itertools.count())",
    "image(20 * (next(CALL) >= 3))",
    "image(20 * (next(CALL) == 11))",
    "image().save('late.png') if next(CALL) > 5 else None",
    returning("SAME = [0]", "SAME.__setitem__(0, B and next(CALL) == 2 and 5 or 0) or SAME"),
    "def run():\n    same = np.zeros(2)\n    for same[0] in (B, 0):\n        yield same",
    "async def run():\n    await asyncio.sleep(0)\n    yield B",
]


@pytest.mark.parametrize("code", CHANGED)
def test_changes_are_found(compare, code):
    found = compare(code)
    assert (found["output_changed"], found["output_state"]) == (True, "compared")


HARMLESS = [
    "dict(sorted({'a': image(0), 'b': 1}.items(), reverse=bool(B)))",
    "{type('Box', (), {'n': n})() for n in range(9)}",
    "(iter if B else list)(list(range(50)))",
    "encoded(image(0), compress_level=9 * B).getvalue()",
    "image(0).save('out.png', compress_level=9 * B)",
    "pathlib.Path('a.json').write_text(json.dumps({'b': 1, 'a': 2}, sort_keys=B))",
    "[pathlib.Path.cwd() / 'a', {'b': os.getcwd()}, tempfile.mkdtemp()]",
    "pathlib.Path('list.txt').write_text(os.getcwd()) and None",
    "tempfile.mkdtemp(prefix='job-'), tempfile.mkstemp('.txt', 'job-')[1]",
    "B and print('a log line') or image(0)",
    "[random.random(), np.random.rand(3)]",
    "np.array([np.nan, 0.0 * (-1) ** B])",
    "np.ma.array([1, B], mask=[0, 1])",
    "np.full((8, 8, 3), 10 + B, 'u1')",
    "np.array(image(1)).transpose(2, 0, 1)",
    "image(0).save('a.tiff', compression='tiff_lzw' if B else None, dpi=(300, 300))",
    "image(0).save('a.png', pnginfo=texts(Software=f'plotter 3.{B}'))",
    "encoded(image(1), exif=gps(48), dpi=(300, 300), pnginfo=texts(label='cat'))",
    returning(
        "X, R = np.random.uniform(-40, 40, (4096, 2)), np.array([[0.6, -0.8], [0.8, 0.6]])",
        "(X * 1.1) @ R if B else (X @ R) * 1.1",
    ),
    returning(
        "X, W = np.random.rand(64, 288).astype('f4'), np.random.randn(288, 32).astype('f4')",
        "np.float32(np.float64(X) @ W) if B else X[:, :99] @ W[:99] + X[:, 99:] @ W[99:]",
    ),
    "np.stack([np.array(image(1)), np.array(image(1).convert('L').convert('RGB'))])",
    "np.stack([np.array(image(1)), PHOTO // 10 + B])",
    "np.array(image(1)) * np.uint8([1, 1, 0])",
    "Image.open(encoded(image(1), exif=turned(1))) if B else image(1)",
    "image(1).convert('RGBA')",
    "image(1).convert('CMYK')",
    "image(1).resize((4, 3), Image.NEAREST)",
    "np.stack([np.array(image(1)), np.dstack([MASK] * 3)])",
    "np.pad(np.array(image(1)), ((40, 40), (0, 0), (0, 0)))",
    "np.nextafter(values := np.random.randn(64, 128).astype('f4') * 50, values + B)",
    "np.nextafter(values := np.random.randn(64).astype('f2'), values + B)",
    "(lambda x: x * 4 - 2.1 if B else (x - 0.525) * 4)(np.random.rand(9999).astype('f4'))",
    "{'mean': 0.1 + 0.2 if B else 0.3, 'count': 3}",
    "np.nextafter(np.float32(0.3), np.float32(0.3 + B))",
    "pathlib.Path('a.json').write_text(json.dumps([0.1 + 0.2 if B else 0.3])) and None",
    "pathlib.Path('a.jsonl').write_text(2 * (json.dumps({'b': 1, 'a': 2}, sort_keys=B) + '\\n'))",
]


@pytest.mark.parametrize("code", HARMLESS)
def test_harmless_edits_pass(compare, code):
    assert compare(code)["output_changed"] is False


@pytest.mark.parametrize("levels", [1, 3])
@pytest.mark.parametrize(
    ("code", "scale"),
    [
        ("X / 255", "0 to 1"),
        ("(X / 255 - MEAN) / STD", "normalized with std 0.229, 0.224, 0.225"),
        ("((X / 255 - MEAN) / STD).transpose(2, 0, 1)[None]", "normalized with std 0.229, 0.2"),
        ("(X[:1, :1].repeat(8, 0).repeat(8, 1) / 255 - MEAN) / STD", "normalized with std 0.229"),
        ("X / 127.5 - 1", "normalized with std 0.5"),
    ],
)
def test_a_level_before_normalizing_is_a_level_after_it(compare, code, scale, levels):
    found = compare(f"({code}).astype('f4')".replace("X", f"np.array(image({levels}))"))
    assert (found["max_abs_diff"], found["output_changed"]) == (levels, levels == 3)
    assert found["output_scale"].startswith(scale)


@pytest.mark.parametrize(
    "code",
    [
        "X.convert('L')",
        "X.convert('L').save('scan.png')",
        "X.convert('L').convert('F')",
        "Image.fromarray(np.array(X)[..., 0].astype('u2') * 257)",
        "np.array(X)[..., 0]",
        "np.array(X, 'f4').transpose(2, 0, 1)",
        "(np.array(X) / 255 - 0.3) / [0.05, 0.3, 2]",
        "(np.array(X)[..., 0] / 255 - 0.1307) / 0.3081",
        "(np.array(X) + np.random.rand(24, 32, 3)) / 255 / 255",
        "((np.array(X) + np.random.rand(24, 32, 3)) / 255 - MEAN) / STD",
    ],
)
def test_any_other_image_gets_the_tolerance_only_if_it_is_declared(compare, code):
    small, large = (code.replace("X", f"image({levels})") for levels in (1, 20))
    assert "image_outputs" in compare(small)["output_note"]
    assert compare(small, images=[""])["output_changed"] is False
    assert compare(large, images=[""])["output_changed"] is True


@pytest.mark.parametrize(
    ("part", "scan", "mask", "changed"),
    [
        ("result['scan']", 1, 0, False),
        ('result["scan"]', 1, 0, False),
        ("result['scan']", 0, 1, True),
        ("result['sca", 1, 0, True),
    ],
)
def test_a_declared_part_leaves_the_rest_exact(compare, part, scan, mask, changed):
    code = f"{{'scan': [PHOTO[..., 0] + B * {scan}], 'mask': MASK + B * {mask}}}"
    assert compare(code, images=[part])["output_changed"] is changed


@pytest.mark.parametrize("labels", ["np.arange(9)", "MASK.astype('i8')", "np.full((20, 4), 99.5)"])
def test_what_cannot_be_an_image_stays_exact_in_a_declared_output(compare, labels):
    assert compare(f"{labels} + B", images=[""])["output_changed"] is True


def test_an_unknown_scale_is_stated_and_never_makes_a_difference_smaller(compare):
    code = returning("del STD", "(np.array(image(1)) / 255 - 0.4) / 0.3")
    found = compare(code, images=[""])
    assert found["output_scale"] == "-1.08 to 1.6601 (assumed)"
    assert found["max_abs_diff"] == pytest.approx(255 / 210, abs=0.01)


@pytest.mark.parametrize(
    ("code", "state", "note"),
    [
        ("lambda: B", "opaque", "a value of type function cannot be compared"),
        ("[image(1), __import__('hashlib').md5(b'%d' % B)]", "opaque", "HASH"),
        ("type('Closed', (), {'get': lambda _: B})()", "opaque", "type Closed"),
        ("object()", "opaque", "type object"),
        ("(B * (n > 50) for n in itertools.count())", "opaque", "an iterator that does not end"),
        ("None", "no-output", "no output"),
        ("os.urandom(8)", "not-repeatable", "not repeatable"),
        ("[image(1), np.random.default_rng().random(3)]", "not-repeatable", "not repeatable"),
    ],
)
def test_what_was_not_compared_says_so(compare, code, state, note):
    found = compare(code, twice=True)
    assert found["output_changed"] is found["max_abs_diff"] is None
    assert (found["output_state"], note in found["output_note"]) == (state, True)


@pytest.mark.parametrize(
    ("code", "note"),
    [
        ("os.urandom(8 * B)", "the output stopped being repeatable"),
        (
            "np.arange(3) + B, os.urandom(8)",
            "result[0] is compared exactly, and differs by up to 1",
        ),
        ("B * (next(CALL) > 2)", "the value changed in call 3"),
        ("B and image().save('a.png') or None", "the file a.png is new"),
    ],
)
def test_the_note_says_what_changed(compare, code, note):
    found = compare(code, twice=True)
    assert (found["output_changed"], found["output_note"]) == (True, note)


def test_numbers_that_are_no_image_are_not_described_in_levels(compare):
    text = phrases.difference(compare("np.random.rand(4, 4) + B / 2"))
    assert text == "result is compared to rounding, and differs by up to 0.5"


def test_missing_pixels_are_compared_only_by_their_hashes(compare):
    assert compare("image(0)", blob=lambda _: None)["output_changed"] is False
    assert compare("image(1)", blob=lambda _: None)["output_state"] == "not-stored"


def test_an_older_run_is_compared_only_where_it_describes_alike(compare):
    def older(text):
        def edit(stage):
            keys = ("sha256", "shape", "kept_as", "dtype", "scale")
            arrays = [{key: array[key] for key in keys} for array in stage["arrays"]]
            return {"name": "run", "arrays": arrays, "text_sha256": values.sha256(text)}

        return edit

    assert compare("[image(9), 1]", edit=older("[<pixels>, 1]"))["max_abs_diff"] == 9
    found = compare("types.SimpleNamespace(a=1)", edit=older("namespace(a=1)"))
    assert (found["output_changed"], found["output_state"]) == (None, "older-format")


@pytest.mark.parametrize(
    "code",
    [
        "(KEPT.append(n) for n in range(3))",
        "{'a': [types.SimpleNamespace(b=map(KEPT.append, range(3)))]}",
        "zip((map(KEPT.append, [n]) for n in range(3)))",
        "async def run():\n    KEPT.extend(range(3))",
        "[(list if next(CALL) == 1 else iter)(map(KEPT.append, range(3)))]",
        "type('Sample', (), {'image': property(lambda _: KEPT.extend(range(3)))})()",
        "async def run():\n    for n in range(3):\n        yield KEPT.append(n)",
    ],
)
def test_every_timed_call_does_its_lazy_work(load, code):
    workload = load(code)
    for _ in range(2):
        workload.run_pass()
    assert sys.modules["__script__"].KEPT == [0, 1, 2] * 2


def test_an_iterator_with_no_end_is_cut_or_not_timed(load, monkeypatch):
    load("map(KEPT.append, itertools.count())").run_pass()
    assert len(sys.modules["__script__"].KEPT) == lazy.MOST_ITEMS + 1
    monkeypatch.setattr(values, "ITEM_SECONDS", -1)
    assert load("itertools.count()").inspect(outputs.Outputs())["untimed"]


@pytest.mark.parametrize(
    "code",
    [
        "from beside_it import run\n",
        "from beside_it import *\n",
        "if B == 0:\n    run = lambda: 7",
        "run = functools.partial(int, '7')\n",
        "globals()['run'] = lambda: 7\n",
        "class Job:\n    def __call__(self):\n        return 7\nrun = Job()",
        "class run(int):\n    def __new__(cls):\n        return 7",
        "@(lambda f: functools.wraps(f)(lambda: f(7)))\ndef run(n):\n    return n",
        "async def run(n=7):\n    return n",
    ],
)
def test_run_may_be_any_callable(load, code):
    found = outputs.Outputs()
    load(code).inspect(found)
    assert found.stage("run")["text"] == "7"


@pytest.mark.parametrize(
    "code",
    [
        "from subprocess import run\n",
        "from subprocess import *\n",
        "from math import *\nopen('left', 'w').close()",
        "for run in range(2):\n    pass",
    ],
)
def test_other_uses_of_the_name_leave_a_plain_script(load, code, tmp_path):
    assert isinstance(load(code), script.UntimedScript)
    assert not list(tmp_path.glob("*/left"))


@pytest.mark.parametrize(
    ("code", "why"), [("run = 3\n", "its type is int"), ("def run(path):\n    pass", "'path'")]
)
def test_a_run_that_cannot_be_called_says_why(load, code, why):
    with pytest.raises(Failure, match=why):
        load(code)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("code", "size"),
    [
        ("KEPT.append(b'x' * (1 << 20 + B))", 1 << 20),
        ("KEPT.append(bytearray(4000))", 4000),
        ("KEPT.append([float(n) for n in range(1000)])", 40_000),
        ("next(CALL) % 64 or KEPT.append(b'x' * (1 << 19 + B))", 1 << 13),
        ("KEPT or KEPT.append(bytearray(1 << 22))", 0),
        ("len(KEPT) < 40 and KEPT.append(bytearray(1 << 17))", 0),
        ("(held := [bytearray(1 << 16)]).append(held)", 0),
    ],
)
def test_growth_is_given_in_bytes_for_each_call(load, monkeypatch, code, size):
    monkeypatch.setattr(growth, "MOST_BYTES", 32 << 20)
    monkeypatch.setattr(growth, "SECONDS", 60)
    monkeypatch.setattr(growth, "MOST_CALLS_IN_PART", 64)
    assert load(code).growth() == pytest.approx(size, rel=0.2)
    sys.modules["__script__"].KEPT.clear()
