"""The fix for a wrong torchvision leaves NumPy and Pillow as they are."""

import pytest

from harness.commands.doctor.pairing import torchvision_mismatch
from harness.commands.doctor.trials import LIBRARIES, TORCH, TORCHVISION, ImportTrial, Inspection
from harness.probe.protocol.checkup import OPERATORS
from harness.probe.protocol.failures import Failure

AGAIN = "install --force-reinstall --no-deps"


def commands(torch, vision, needs, distributions=()):
    declared = {
        TORCH: {"version": torch, "requires": None},
        TORCHVISION: {"version": vision, "requires": [f"torch=={needs}"]},
    }
    survey = {"executable": "python", "avx2": False, "declared": declared}
    survey["distributions"] = [{"name": name, "version": "9.5.0"} for name in distributions]
    main = ImportTrial(
        LIBRARIES, passed={TORCH, TORCHVISION}, failed={OPERATORS: Failure("no nms")}
    )
    _, *lines = torchvision_mismatch(Inspection(survey, main, [])).cure.splitlines()
    return [line.removeprefix("python -m pip ") for line in lines]


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        (
            ("2.6.0", "0.16.2", "2.1.2"),
            [f"{AGAIN} torch==2.6.0 'torchvision==0.21.*'", "install torch==2.6.0"],
        ),
        (
            ("2.6.0+rocm6.2", "0.21.0", "2.6.0"),
            [f"{AGAIN} torch==2.6.0+rocm6.2 'torchvision==0.21.*'", "install torch==2.6.0+rocm6.2"],
        ),
        (
            ("2.16.0", "0.29.2+cpu", "2.16.0"),
            [f"{AGAIN} torch==2.16.0 torchvision==0.29.2", "install torch==2.16.0"],
        ),
        (
            ("2.16.0", "0.16.2", "2.1.2"),
            [f"{AGAIN} torch==2.16.0", "install torch==2.16.0 torchvision"],
        ),
    ],
)
def test_only_the_pair_is_installed_again(versions, expected):
    assert commands(*versions) == expected


def test_pillow_simd_is_built_again_only_if_the_fix_overwrites_it():
    assert len(commands("2.6.0", "0.16.2", "2.1.2", ["pillow-simd"])) == 2
    assert commands("2.16.0", "0.16.2", "2.1.2", ["pillow-simd"])[2:] == [
        "uninstall -y pillow pillow-simd",
        "install --force-reinstall --no-cache-dir pillow-simd==9.5.0",
    ]
