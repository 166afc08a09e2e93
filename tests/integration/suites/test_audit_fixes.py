"""Each fix that `audit` prints is pasted into a faulty loader, whose audit is then clean."""

import json
import re
import shutil
import textwrap

import pytest
from support import ROOT

from harness.analysis.audit.findings import describe_audit

pytestmark = pytest.mark.engine

TORCH = "axes: {torch: latest+pypi, pillow: pillow==13.0.0}\nsuites: []\n"
# By each loader of faulty_loaders.py: its ranks, the kind of its finding, and words of its cause.
QUICK = {
    "stream_in_workers": (1, "repeated-samples", "Each worker reads the whole stream"),
    "no_sampler": (2, "repeated-samples", "all the indices"),
    "numpy_generator": (1, "repeated-draws", "dataset.rng"),
    "fixed_seed": (1, "repeated-draws", "worker_init_fn"),
    "persistent": (1, "repeated-order", "persistent workers"),
    "shared_file": (1, "wrong-samples", "dataset.file"),
}
OTHERS = {
    "stream_in_ranks": (2, "repeated-samples", "Each rank reads the whole stream"),
    "uneven_ranks": (2, "uneven-ranks", "6 steps and another 7"),
    "cursor": (1, "repeated-samples", "not its index"),
    "python_generator": (1, "repeated-draws", "dataset.rng"),
    "torch_generator": (1, "repeated-draws", "dataset.rng"),
    "ranks_seeded_alike": (2, "repeated-draws", "the same seed"),
    "seeded_by_index": (1, "repeated-draws", "seeded by its index"),
    "cached_augmentation": (1, "repeated-draws", "is cached"),
    "reused_buffer": (1, "wrong-samples", "overwrites a tensor"),
    "counted_in_worker": (1, "repeated-order", "Workers forget"),
    "used_up": (1, "epoch-length", "uses up an iterator"),
    "copy_on_write": (1, "memory-growth", "reference count"),
    "leak": (1, "memory-growth", "faulty_loaders.kept"),
    "endless_cache": (1, "memory-growth", "decode()"),
}
OF_LIBRARIES = {
    "with_epoch": (1, "epoch-length", "with_epoch()"),
    "no_nodesplitter": (2, "repeated-samples", "all the shards"),
    "too_few_shards": (1, "error", "too few shards"),
    "hugging_face": (2, "repeated-samples", "Each rank reads the whole stream"),
    "albumentations": (1, "repeated-draws", "in dataset.transform."),
}


def in_cell(project, script, *arguments):
    shutil.copytree(ROOT / "harness", project.folder / "cell/harness", dirs_exist_ok=True)
    shutil.copy(ROOT / "tests/in_cell" / script, project.folder / "cell")
    lines = project.run("shell", "*", "--", "python", f"cell/{script}", *arguments).stdout
    return [json.loads(line) for line in lines.splitlines()]


def audit_each(project, source, loaders):
    project.write("code/faulty_loaders.py", source)
    names = [f"{name}:{ranks}" for name, (ranks, _, _) in loaders.items()]
    replies = in_cell(project, "audit_each.py", "code/faulty_loaders.py", *names)
    assert [reply for reply in replies if "result" not in reply] == []
    return {reply["name"]: describe_audit(reply["result"]) for reply in replies}


def paste(source, name, fix):
    """Put the code of the fix in the place of the line that has the mark."""
    code = textwrap.dedent(fix.partition("\n")[2])
    assert code, f"{name} has no code in its fix"
    mark = re.search(rf"(?m)^( *).*# FIX {name}$", source)
    return source.replace(mark[0] + "\n", textwrap.indent(code, mark[1]) + "\n")


@pytest.mark.parametrize(
    ("loaders", "packages"),
    [
        pytest.param(QUICK, "", id="quick"),
        pytest.param(OTHERS, "", id="others", marks=pytest.mark.slow),
        pytest.param(
            OF_LIBRARIES,
            "packages: [albumentations, datasets, webdataset]",
            id="libraries",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_printed_fix_mends_the_loader(project, loaders, packages):
    project.matrix(TORCH + packages)
    source = (ROOT / "tests/in_cell/faulty_loaders.py").read_text()
    faulty = audit_each(project, source, loaders)
    for name, (_, kind, cause) in loaders.items():
        found = [each for each in faulty[name] if each["kind"] == kind and cause in each["message"]]
        assert found, (name, faulty[name])
        source = paste(source, name, found[0]["fix"])
    assert audit_each(project, source, loaders) == {name: [] for name in loaders}


def test_a_sample_that_raises_hides_no_leak(project):
    project.matrix(TORCH)
    project.write("code/faulty_loaders.py", (ROOT / "tests/in_cell/faulty_loaders.py").read_text())
    names = "damaged:1", "damaged_with_a_leak:1"
    replies = in_cell(project, "audit_each.py", "code/faulty_loaders.py", *names)
    found = [reply["result"] for reply in replies]
    kinds = [[evidence["kind"] for evidence in each["evidence"]] for each in found]
    assert kinds == [["error"], ["error", "memory-growth"]]
    assert [each["unchecked"] for each in found] == [[], []]


def test_only_memory_that_really_grows_is_a_finding(project):
    project.matrix(TORCH)
    growing = {"leak": "leak", "leak_without_workers": "leak", "copy_on_write": "copy-on-write"}
    sound = ["arrays", "varied_sizes", "mapped_file", "shuffle_buffer"]
    sound += ["cache_with_a_limit", "cache_by_hand", "cache_that_fills_once"]
    found = dict(in_cell(project, "growing_loaders.py", *growing, *sound))
    causes = {name: [each["cause"] for each in evidence] for name, evidence in found.items()}
    assert causes == {
        **{name: [cause] for name, cause in growing.items()},
        **{n: [] for n in sound},
    }
    (leak,) = found["leak"]
    assert leak["detail"] == "__main__.kept"
    figures = leak["figures"]
    assert figures["end_bytes"] - figures["start_bytes"] == pytest.approx(320 * 150_000, rel=0.2)
