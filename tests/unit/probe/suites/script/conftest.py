"""Scripts are inspected in this process, once with B false and once with B true."""

import contextlib
import sys
import tempfile
import warnings

import pytest

from harness.analysis.outputs.compare import compare_outputs, output_fields
from harness.analysis.outputs.pixels import PixelComparer
from harness.probe.outputs import lazy, values
from harness.probe.outputs import stages as outputs
from harness.probe.protocol.calls import differing_parts
from harness.probe.suites import script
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
