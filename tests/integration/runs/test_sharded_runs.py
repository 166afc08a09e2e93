"""`run --shard` and `merge`, on real cells."""

import json
import shutil

import pytest
from support import WORK


@pytest.fixture(scope="module")
def parts(new_project):
    project = new_project()
    envs = {name: {"N": size} for name, size in zip("abcd", (1, 1, 4, 8), strict=True)}
    project.matrix(f"axes: {{pillow: pillow==13.0.0, env: {envs}}}\nsuites: []\nscripts: work.py")
    project.write("work.py", f"{WORK}\n    return 1")
    for index in (1, 2):
        command = ("run", "--shard", f"{index}/2", "--fail-on", "output", "--budget", "1s")
        project.run(*command, "-o", f"parts/{index}")
    return project


@pytest.mark.engine
def test_the_merged_run_has_each_parts_ratios(parts):
    own = [parts.json("report", f"parts/{index}") for index in (1, 2)]
    assert [[cell["id"][-1] for cell in run["cells"]] for run in own] == [[*"abc"], [*"ad"]]
    merged = parts.json("merge", "parts/2", "parts/1")
    assert (merged["complete"], merged["shard"], merged["gate"]["passed"]) == (True, None, True)
    ratios = {result["cell"]: result["ratio"] for run in own for result in run["results"]}
    assert {r["cell"]: r["ratio"] for r in merged["results"]} == pytest.approx(ratios)
    shutil.copytree(parts.folder / "parts/2", parts.folder / "results/part")
    assert parts.json("report")["results"] == merged["results"]


@pytest.mark.engine
def test_an_output_is_compared_with_the_baseline_of_its_own_runner(parts):
    other = shutil.copytree(parts.folder / "parts/2", parts.folder / "other-cpu")
    lines = (other / "events.jsonl").read_text()
    (other / "events.jsonl").write_text(lines.replace('"text_sha256":"', '"text_sha256":"0'))
    assert parts.json("compare", "parts/2", other)["results"][0]["output_changed"]
    merged = parts.json("merge", "parts/1", other, "-o", "two-cpus")
    assert [result["output_changed"] for result in merged["results"]] == [False] * 4


@pytest.mark.engine
def test_a_resume_may_repeat_its_options_and_cannot_change_them(parts):
    again = ("run", "--resume", "-o", "parts/2", "--shard", "2/2", "--fail-on", "output")
    parts.run(*again, "--cell", "*-d", "--case", "script/*", "--threshold", "5%")
    for option, value in (("--fail-on", "slower"), ("--threshold", "9%"), ("--shard", "1/2")):
        assert f"not begun with this {option}" in parts.run(*again, option, value, status=2).stderr


@pytest.mark.engine
def test_what_cannot_be_merged_is_named(parts):
    def refusal(*paths):
        return parts.json("merge", *paths, status=2)["error"]["message"]

    def altered(name, file, change):
        copy = shutil.copytree(parts.folder / "parts/2", parts.folder / name)
        (copy / file).write_text(change((copy / file).read_text()))
        return name

    assert "Shard 2/2 is missing" in refusal("parts/1")
    assert "both shard 2/2" in refusal("parts", altered("twin", "plan.json", str))
    other = altered("other", "plan.json", lambda t: json.dumps({**json.loads(t), "threshold": 0.5}))
    assert "different plans: they differ in the threshold" in refusal("parts/1", other)
    moved = altered("moved", "matrix.lock", lambda text: text.replace("13.0.0", "13.0.1"))
    assert "differ in the lock" in refusal("parts/1", moved)
    cut = altered("cut", "events.jsonl", lambda text: text[:-5])
    assert "run --resume -o cut" in refusal("parts/1", cut)
