"""Which files count as the inputs of a script or a loader."""

import os
import shutil
from dataclasses import replace

import pytest

from harness.experiment import inputs
from harness.experiment.inputs import inputs_hash
from harness.suites import Data, script_case
from harness.suites.loaders import loader_case
from harness.suites.references import Reference

BINARY = "\0pixels"


@pytest.mark.parametrize(
    ("code", "name", "content"),
    [
        ("open('labels.txt')", "labels.txt", "1"),
        ("open('my labels.txt')", "my labels.txt", "1"),
        ("open(f'{number}.csv')", "7.csv", "1"),
        ("glob('*/*.json')", "deep/a.json", "1"),
        ("os.listdir('captions')", "captions/more/a", "1"),
        ("os.listdir()", "photo.jpg", BINARY),
        ("os.walk('.')", "some/where/photo", BINARY),
        ("open('.env')", ".env", "1"),
        ("open('config.yaml')", "named_by_config.csv", "1"),
        ("subprocess.run(['python', 'worker.py'])", "worker.py", "1"),
        ("open('../shared/labels.txt')", "../shared/labels.txt", "1"),
        ("glob('../shared/*')", "../shared/labels.txt", "1"),
        ("import mine", "../src/mine/weights.pt", BINARY),
    ],
)
def test_a_file_that_it_may_read_is_added_edited_and_removed(project, code, name, content):
    project.write("job/config.yaml", "labels: named_by_config.csv")
    case = script_case(project.write("job/job.py", code))
    case = replace(case, python_path=(project.folder / "src",))
    without = inputs_hash(case)
    path = project.write(f"job/{name}", content)
    added, stat = inputs_hash(case), path.stat()
    path.write_text(content[:-1] + "2")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert len({without, added, inputs_hash(case)}) == 3
    path.unlink()
    assert inputs_hash(case) == without


def test_logs_runs_caches_and_other_scripts_are_no_inputs(project):
    case = script_case(project.write("job.py", "results = open('photo.jpg', 'rb')"))
    project.write("photo.jpg", BINARY)
    before = inputs_hash(case)
    for name in ("slurm-7.out", "out.json", "other.py", "results/1/events.jsonl", "v/pyvenv.cfg"):
        project.write(name, "text")
    for name in ("results/1/outputs/a", "v/a.so", ".git/index", "__pycache__/a", "imgmatrix-1/a/b"):
        project.write(name, BINARY)
    assert inputs_hash(case) == before


def test_a_copy_of_the_project_has_the_same_inputs(project):
    script = project.write("here/job.py", "")
    project.write("here/photo.jpg", BINARY)
    copy = shutil.copytree(script.parent, project.folder / "there", copy_function=shutil.copy)
    assert inputs_hash(script_case(copy / "job.py")) == inputs_hash(script_case(script))


@pytest.mark.parametrize(("paths", "name"), [("set", "set/a/1.txt"), ("{0..1}.tar", "1.tar")])
def test_a_loader_reads_all_of_its_data(project, paths, name):
    project.write("0.tar", "one")
    project.write(name, "one")
    loader = Reference(project.write("code/train.py", ""), "make")
    case = loader_case(loader, Data((paths,), project.folder))
    before = inputs_hash(case)
    assert inputs_hash(case) == before
    project.write(name, "two")
    assert inputs_hash(case) != before


def test_large_files_are_known_by_size_and_time(project):
    case = script_case(project.write("job.py", ""))
    path = project.write("video.mp4", "")
    os.truncate(path, 1 << 40)
    before = inputs_hash(case)
    assert inputs_hash(case) == before
    os.utime(path, (1, 1))
    assert inputs_hash(case) != before


def test_too_many_files_never_count_as_unchanged(project, monkeypatch):
    monkeypatch.setattr(inputs, "MOST_FILES", 2)
    case = script_case(project.write("job.py", ""))
    project.write("a.jpg", BINARY)
    assert inputs_hash(case) == inputs_hash(case)
    project.write("b.jpg", BINARY)
    assert inputs_hash(case) != inputs_hash(case)
