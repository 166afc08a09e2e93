"""What needs real processes or real torch. The cell `b` has the variable B set."""

import pytest
from support import row

pytestmark = pytest.mark.engine

PRELUDE = "import os, random, time\nB = int('B' in os.environ)\n"
PLAIN = {
    "lazy": "def run():\n    yield sum(range(20_000 * (1 + 3 * B))) * 0",
    "leak": "KEPT = []\ndef run():\n    KEPT.append(b'x' * (B << 18))\n    time.sleep(0.001)",
    "unseeded": "SALT = os.urandom(8 * B)\ndef run():\n    return SALT",
    "clock": "print(time.time())",
    "seeded": "import numpy\nprint(random.random(), numpy.random.rand())",
    "writes": "from PIL import Image\nImage.new('RGB', (8, 8), (9, 9, 99 + 5 * B)).save('a.png')",
    "scan": "from PIL import Image\nImage.new('L', (8, 8), 99 + B).save('a.png')",
    "classes": "from PIL import Image\nImage.new('L', (8, 8), 99 + B).save('a.png')",
    "opaque": "def run():\n    return lambda: B",
}
TORCH = {
    "rounding": """
import torch
from torchvision import transforms, tv_tensors
from torchvision.transforms import v2
def run():
    pixels = torch.randint(20, 200, (3, 32, 32), dtype=torch.uint8) + B
    return (
        transforms.Normalize([0.4, 0.5, 0.6], [0.1, 0.15, 0.2])(pixels / 255),
        v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(pixels / 255),
        tv_tensors.Image(pixels),
        torch.ones(3, dtype=torch.bfloat16, requires_grad=True),
        torch.eye(3).to_sparse(),
        torch.quantize_per_tensor(torch.ones(3), 0.1, 0, torch.quint8),
        torch.tensor([True, False]),
        torch.tensor([1j]).conj(),
        torch.utils.data.DataLoader(range(4), 2, shuffle=True),
    )
""",
    "smooth": """
import torch
from torchvision.transforms import v2
def run():
    pixels = torch.randint(20, 200, (3, 32, 32), dtype=torch.uint8) + B
    smooth = v2.functional.resize(pixels / 255, [20, 20])
    return v2.Normalize([0.4, 0.5, 0.6], [0.1, 0.15, 0.2])(smooth)
""",
    "saved": """
import numpy, torch
def run():
    pixels = torch.randint(20, 200, (3, 32, 32), dtype=torch.uint8) + B
    torch.save({"image": pixels, "mean": numpy.ones(3)}, "out.pt")
""",
    "mask": """
import torch
from torchvision import tv_tensors
def run():
    return tv_tensors.Mask(torch.randint(20, 200, (32, 32), dtype=torch.uint8) + B)
""",
}


def run_scripts(project, axes, scripts, image):
    for name, text in scripts.items():
        project.write(f"{name}.py", PRELUDE + text)
    names = [f"{name}.py" for name in scripts]
    cases = f"suites: []\nscripts: {names}\nimage_outputs: script/{image}"
    project.matrix(f"axes: {{{axes}, env: {{a: {{}}, b: {{B: 1}}}}}}\n{cases}")
    return project.json("run", "--quick")


@pytest.fixture(scope="module")
def document(new_project):
    return run_scripts(new_project(), "pillow: pillow==13.0.0", PLAIN, "scan")


def result(document, name, cell="-b"):
    return row(document, cell, f"script/{name}")


def test_the_time_of_a_generator_holds_its_work(document):
    assert result(document, "lazy")["ratio"] > 2


def test_a_leak_is_given_in_bytes_for_each_call(document):
    assert result(document, "leak")["growth_bytes"] == pytest.approx(1 << 18, rel=0.1)
    assert result(document, "leak", "-a")["growth_bytes"] == 0


def test_a_second_process_shows_whether_an_output_repeats(document):
    assert [result(document, "unseeded", cell)["repeatable"] for cell in ("-a", "-b")] == [
        True,
        False,
    ]
    assert result(document, "unseeded")["output_note"] == "the output stopped being repeatable"
    assert result(document, "clock")["output_state"] == "not-repeatable"
    assert result(document, "seeded")["output_changed"] is False


def test_the_files_of_a_script_with_no_run_are_its_output(document):
    assert result(document, "writes")["max_abs_diff"] == 5


def test_one_channel_gets_the_tolerance_only_where_the_matrix_declares_an_image(document):
    assert result(document, "classes")["output_changed"] is True
    assert result(document, "scan")["output_changed"] is False


def test_warnings_name_the_cases_that_were_not_compared(document):
    messages = {warning["kind"]: warning["message"] for warning in document["warnings"]}
    assert "script/leak" in messages["no-output"]
    assert "script/opaque, a value of type function" in messages["opaque"]
    assert "script/clock" in messages["not-repeatable"]


@pytest.mark.slow
def test_a_16_bit_png_is_the_same_before_and_after_pillow_10_3(project):
    project.matrix("axes: {pillow: [10.2.0, 13.0.0]}\nsuites: []\nscripts: depth.py")
    script = "import numpy, PIL.Image\nvalues = numpy.arange(4096, dtype='u2').reshape(64, 64)\n"
    project.write("depth.py", f"{script}PIL.Image.fromarray(values * 9).save('depth.png')")
    gate = project.json("run", "--quick", "--fail-on", "output")["gate"]
    assert gate["compared"]["outputs"] == 1


@pytest.mark.slow
def test_tensors_are_seeded_and_judged_in_true_levels(new_project):
    found = run_scripts(new_project(), "torch: 2.13.0, pillow: 13.0.0", TORCH, "smooth")
    rounding = result(found, "rounding")
    assert (rounding["output_changed"], rounding["max_abs_diff"]) == (False, 1)
    smooth = result(found, "smooth")
    assert (smooth["output_changed"], smooth["max_abs_diff"]) == (False, 1)
    assert result(found, "saved")["max_abs_diff"] == 1
    assert "compared exactly" in result(found, "mask")["output_note"]
