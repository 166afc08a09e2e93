"""How the options choose a case, how a script is identified, and what it needs installed."""

import pytest

from harness.commands.searches.options import Options, identity, needs_torch
from harness.errors import InputError
from harness.suites import script_case


def test_a_script_is_known_by_its_text_and_by_the_files_that_it_names(project):
    case = script_case(project.write("job.py", "import helper"))
    project.write("helper.py", "open('photo.jpg')")
    project.write("photo.jpg", "one")
    seen = [identity(case)]
    project.write("search.log", "a line of progress")
    assert identity(case) == seen[0]
    for name in ("photo.jpg", "helper.py", "job.py"):
        project.write(name, (project.folder / name).read_text() + " ")
        seen.append(identity(case))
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


def test_the_matrix_is_loaded_only_for_a_case_that_no_default_suite_has(project):
    project.write("job.py", "print(1)")
    file = project.write("other.yaml", "threshold: 20%\nscripts: [job.py]")
    case, matrix = Options(file, case="transforms/decode-pil/500").one_case(None)
    assert (case.id, matrix) == ("transforms/decode-pil/500", None)

    given = Options(file, names_file=True, case="script/job")
    case, matrix = given.one_case(None)
    assert (case.id, given.limits(matrix).threshold) == ("script/job", 0.2)
    assert (given.arguments(None), given.arguments(matrix)) == ([], ["-f", str(file)])


def test_a_search_gets_the_data_and_the_python_path_of_the_matrix(project):
    script, module = project.write("job.py", "import lib"), project.write("src/lib.py", "")
    file = project.write("matrix.yaml", "python_path: src\ndata: images")
    case, _ = Options(file, script=script).one_case(None)
    assert case.python_path == (module.parent.resolve(),)
    case, _ = Options(file, case="shards/stream-pil").one_case(None)
    assert case.data.paths == ("images",)
    case, _ = Options(file, case="transforms/decode-pil/500").one_case(None)
    assert case.data is None
    project.write("matrix.yaml", "no such key: 1")
    assert Options(file, script=script).one_case(None)[1] is None


@pytest.mark.parametrize(
    ("script", "case", "message"),
    [
        (None, None, "nothing to run"),
        ("job.py", "transforms", "contradict"),
        ("jbo.py", None, "Did you mean 'job.py'"),
        (None, "transforms", "one is needed"),
    ],
)
def test_the_options_must_name_one_case(project, script, case, message):
    project.write("job.py", "print(1)")
    given = Options(
        project.folder / "none.yaml", script=script and project.folder / script, case=case
    )
    with pytest.raises(InputError, match=message):
        given.one_case(None)


def test_an_image_output_comes_from_the_option_or_from_the_matrix(project):
    script, file = project.write("scan.py", "import helper"), project.folder / "matrix.yaml"
    plain, _ = Options(file, script=script).one_case(None)
    given = Options(file, script=script, image_outputs=("script/scan",))
    declared, _ = given.one_case(None)
    assert (plain.image_parts, declared.image_parts) == ((), ("",))
    assert identity(plain) != identity(declared)
    assert given.arguments(None)[-2:] == ["--image-output", "script/scan"]
    project.write("matrix.yaml", "scripts: scan.py\nimage_outputs: script/scan")
    assert Options(file, script=script).one_case(None)[0].image_parts == ("",)
    with pytest.raises(InputError, match="matches no script"):
        Options(file, script=script, image_outputs=("script/other",)).one_case(None)
