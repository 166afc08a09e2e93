"""Loaders in the gate and in searches: their whole epoch, and the findings of their audits."""

import pytest
from catalog import catalog as catalog
from repositories import commit

pytestmark = pytest.mark.engine

LOADERS = """
    import numpy, lib

    class Numbers:
        def __init__(self, count=640, classes=4, bad=None):
            self.count, self.classes, self.bad = count, classes, bad

        def __len__(self):
            return self.count

        def __getitem__(self, index):
            if index == self.bad:
                raise ValueError(f"sample {index} is bad")
            return numpy.full((4, 4, 3), index % 256, "uint8"), min(index // 160, self.classes - 1)

    def shorter():
        return Numbers(count=200 if lib.EDITED else 640)

    def fewer_classes():
        return Numbers(classes=3 if lib.EDITED else 4)

    def new_error():
        return Numbers(count=3000, bad=1700 if lib.EDITED else None)

    def old_error():
        return Numbers(count=3000, bad=1700)
"""


def test_against_sees_the_whole_epoch_and_only_new_errors(project):
    names = ("shorter", "fewer_classes", "new_error", "old_error")
    project.matrix(f"""
        axes: {{pillow: pillow==13.0.0}}
        suites: []
        loaders: [{", ".join(f"loaders.py:{name}" for name in names)}]
    """)
    project.write("loaders.py", LOADERS)
    project.write("lib.py", "EDITED = False")
    commit(project.folder)
    project.write("lib.py", "EDITED = True")
    options = "--against", "HEAD", "--quick", "--fail-on", "output"
    gate = project.json("run", *options, status=1)["gate"]
    found = {row["case"].split("/")[1]: row for row in gate["regressions"]}
    assert {name: row["kind"] for name, row in found.items()} == {
        "shorter": "output",
        "fewer_classes": "output",
        "new_error": "error",
    }
    assert 1700 - 32 < found["new_error"]["replay"]["sample"] <= 1700
    assert not [row for row in gate["unchecked"] if "new_error" not in row["case"]]
    for form in ("terminal", "markdown", "html"):
        assert "sample 1700 is bad" in " ".join(
            project.run("report", "--format", form).stdout.split()
        )


# Only an audit reads this far: the timing is off, and the sample is in no batch of the output.
RARE = """
    import numpy, {core}

    class Numbers:
        def __len__(self):
            return 3000

        def __getitem__(self, index):
            if index == 1700 and {core}.N >= 3:
                raise ValueError("a rare sample")
            return numpy.full((4, 4, 3), index % 256, "uint8"), index

    def make():
        return Numbers()
"""


@pytest.mark.network
def test_upgrade_replays_a_rare_error_to_name_its_release(project, catalog):
    catalog.series("core", 4)
    project.write("old.txt", catalog.text("{core}==1.0"))
    project.write("rare.py", catalog.text(RARE))
    options = "--loader", "rare.py:make", "--fail-on", "error"
    answer = project.json("upgrade", "old.txt", *options, status=1, env=catalog.settings)
    assert [(row["kind"], row["after"]) for row in answer["culprits"]] == [("error", "3.0")]
    assert answer["passing"][catalog["core"]] == "2.0"


@pytest.mark.network
@pytest.mark.slow
def test_bisect_replays_a_rare_error(project, catalog):
    catalog.series("core", 4)
    project.matrix("axes: {pillow: pillow==13.0.0}\nsuites: []\nloaders: rare.py:make")
    project.write("rare.py", catalog.text(RARE))
    options = "--good", "1.0", "--bad", "4.0", "--case", "loader/make/as-written"
    result = project.json("bisect", catalog["core"], *options, env=catalog.settings)
    assert [(change["before"], change["after"]) for change in result["changes"]] == [("2.0", "3.0")]


LEAK = """
    import numpy, {core}

    kept = []

    class Numbers:
        def __len__(self):
            return 3000

        def __getitem__(self, index):
            if {core}.N >= 3:
                kept.append(b"x" * 100_000 + bytes(index))
            return numpy.full((4, 4, 3), index % 256, "uint8"), index

    def make():
        return Numbers()
"""


@pytest.mark.network
@pytest.mark.slow
def test_bisect_finds_the_release_that_brought_a_finding(project, catalog):
    catalog.series("core", 4)
    project.matrix("axes: {pillow: pillow==13.0.0}\nsuites: []\nloaders: leak.py:make")
    project.write("leak.py", catalog.text(LEAK))
    options = "--good", "1.0", "--bad", "4.0", "--case", "loader/make/as-written", "--on", "memory"
    said = project.run("bisect", catalog["core"], *options, env=catalog.settings).stdout
    assert f"{catalog['core']} 3.0 gave the loader memory-growth" in " ".join(said.split())
