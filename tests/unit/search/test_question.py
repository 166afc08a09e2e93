"""How a script is identified, and what it needs installed."""

import pytest

from harness.matrix.cases import script_case
from harness.search.options import fingerprint, needs_torch


def test_a_script_is_known_by_its_text_and_by_the_files_that_it_names(project):
    case = script_case(project.write("job.py", "import helper"))
    project.write("helper.py", "open('photo.jpg')")
    project.write("photo.jpg", "one")
    seen = [fingerprint(case)]
    project.write("search.log", "a line of progress")
    assert fingerprint(case) == seen[0]
    for name in ("photo.jpg", "helper.py", "job.py"):
        project.write(name, (project.folder / name).read_text() + " ")
        seen.append(fingerprint(case))
    assert len(set(seen)) == 4


@pytest.mark.parametrize(
    ("text", "needed"),
    [
        ("from torchvision.io import read_image", True),
        ("import os, torch.nn", True),
        ("from PIL import Image  # no torch", False),
        ("try:\n    import torch\nexcept ImportError:\n    pass", False),
    ],
)
def test_a_script_gets_torch_only_if_it_cannot_do_without(project, text, needed):
    assert needs_torch(script_case(project.write("job.py", text))) is needed
