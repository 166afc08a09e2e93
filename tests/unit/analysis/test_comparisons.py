import itertools
import math

import numpy as np
import pytest
from support import row
from synthetic import FORK, IMAGE, PIL, TENSOR, Maker, document, typical

from harness.analysis.outputs.pixels import PixelComparer

TURBO, IJG = "libjpeg-turbo==3.2.0", "ijg==9e"


def test_each_axis_gets_its_planted_effect(tmp_path):
    maker = Maker(tmp_path)
    pillows = {"pillow==12.1.1": 1, FORK["pillow"]: 0.5}
    for torch, pillow, jpeg in itertools.product(("2.1.2", "2.13.0"), pillows, (TURBO, IJG)):
        name = torch + pillow + jpeg
        maker.cell(name, torch=torch, pillow=pillow, jpeg=jpeg)
        maker.time(name, PIL, pillows[pillow] * (3 if jpeg == IJG else 1), decode=7 * (jpeg == IJG))
    # It differs from every other cell in two axes, so it tells nothing about either.
    maker.cell("apart", torch="2.1.2", pillow="pillow==13.0.0").time("apart", PIL, 9)
    effects = {effect["axis"]: effect for effect in document(maker.finish())["effects"]}
    assert list(effects) == ["torch", "pillow", "jpeg"]
    for axis, ratio, verdict in (
        ("torch", 1, "same"),
        ("pillow", 0.5, "faster"),
        ("jpeg", 3, "slower"),
    ):
        effect = effects[axis]
        assert effect["ratio_low"] < ratio < effect["ratio_high"] < 1.03 * ratio
        assert (effect["verdict"], effect["pairs"]) == (verdict, 4)
    assert effects["pillow"]["value"] == "pillow-simd==12.1.1.post0 (avx2)"
    assert [effect["max_abs_diff"] for effect in effects.values()] == [0, 0, 7]


def test_cells_of_different_groups_are_compared_through_the_baseline(tmp_path):
    maker = Maker(tmp_path).cell("base").cell("avx2", **FORK).cell("sse4", **FORK, simd="sse4")
    maker.time("base", PIL, 1).time("avx2", PIL, 0.4).time("sse4", PIL, 0.6)
    (effect,) = document(maker.finish(groups=[{"base", "avx2"}, {"base", "sse4"}]))["effects"]
    assert (effect["axis"], effect["value"], effect["against"]) == ("simd", "sse4", "avx2")
    assert effect["ratio"] == pytest.approx(1.5, rel=0.02)


def test_pipelines_are_compared_within_each_cell(tmp_path):
    found = {(p["cell"], p["case"]): p for p in document(typical(tmp_path).finish())["pipelines"]}
    assert found["base", TENSOR]["ratio"] == pytest.approx(0.3, rel=0.02)
    assert found["ijg", TENSOR]["ratio"] == pytest.approx(0.2, rel=0.02)
    assert [stage["max_abs_diff"] for stage in found["base", TENSOR]["stages"]] == [0, 30]
    assert found["base", TENSOR]["first_changed_stage"] == "resize"
    assert found["ijg", TENSOR]["first_changed_stage"] == "decode"


def test_a_result_has_its_stages_memory_and_faults(tmp_path):
    result = row(document(typical(tmp_path).finish()), "ijg", PIL)
    assert (result["peak_bytes"], result["page_faults"]) == (3 << 20, 7)
    assert (result["max_abs_diff"], result["mean_abs_diff"], result["differing_share"]) == (9, 9, 1)
    assert result["psnr"] == pytest.approx(20 * math.log10(255 / 9))
    shares = [stage["seconds"] / result["seconds"] for stage in result["stages"]]
    assert shares == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize(("resize", "stage"), [(0, "decode"), (20, "resize")])
def test_rounding_in_an_early_stage_is_not_blamed_for_a_large_change(tmp_path, resize, stage):
    maker = Maker(tmp_path).cell("base").cell("other").time("base", PIL, 1)
    run = maker.time("other", PIL, 1, decode=1, resize=resize).finish()
    assert row(document(run), "other", PIL)["first_changed_stage"] == stage


def compare(own, other):
    maker = Maker(None)
    stages = maker.stage("run", own, None), maker.stage("run", other, None)
    return PixelComparer(maker.blobs.get).compare(*stages)


@pytest.mark.parametrize(("dtype", "top"), [("u1", 255), ("f4", 1), ("f8", 255), ("u2", 65535)])
def test_differences_are_in_levels_whatever_the_scale(dtype, top):
    other = IMAGE.astype(float)
    other[:6] -= 8
    found = compare(*((image * (top / 255)).astype(dtype) for image in (other, IMAGE)))
    assert (found.max, found.mean, found.share) == pytest.approx((8, 2, 0.25), rel=1e-4)
    assert found.psnr == pytest.approx(10 * math.log10(255**2 / 16), rel=1e-4)


@pytest.mark.parametrize(
    ("own", "note"),
    [
        (IMAGE[:12].astype("f4"), "the shape 24x32x3 became 12x32x3"),
        (IMAGE.astype("f8"), "the dtype float32 became float64"),
        (np.full(IMAGE.shape, np.nan, "f4"), "NaN"),
    ],
)
def test_changes_that_levels_cannot_express_are_named(own, note):
    found = compare(own, IMAGE.astype("f4"))
    assert note in found.note
    assert found.beyond(255)


@pytest.mark.parametrize(
    ("options", "ending", "kinds"),
    [
        ({}, {}, []),
        ({}, {"busy": 0.1}, []),
        ({}, {"busy": 0.6}, ["load"]),
        ({}, {"complete": False}, ["incomplete"]),
        ({"rounds": 1}, {}, ["few-rounds"]),
        ({"engine": "local"}, {}, ["local-engine"]),
        ({"cpu_quota": 0.5, "emulated": True}, {}, ["cpu-quota", "emulation"]),
    ],
)
def test_warnings(tmp_path, options, ending, kinds):
    found = document(typical(tmp_path, **options).finish(**ending))
    assert [warning["kind"] for warning in found["warnings"]] == kinds


def test_more_threads_or_workers_than_cores_are_warned_of(tmp_path):
    maker = Maker(tmp_path).cell("base")
    crowded = ["transforms/pil/64to224/t6/random", "multiscale/416/b4/w3"]
    for case in (*crowded, "multiscale/416/b8/w2", "script/t8"):
        maker.time("base", case, 1)
    (warning,) = document(maker.finish())["warnings"]
    assert f"than cores (2) in {', '.join(crowded)}." in warning["message"]
