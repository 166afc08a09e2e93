"""The report of a real run."""

import json

import pytest
from support import row


@pytest.mark.engine
def test_a_real_run_writes_its_page(project):
    project.matrix("""
        axes: {pillow: [pillow==13.0.0], env: {plain: {SHADE: "100"}, dark: {SHADE: "90"}}}
        suites: []
        scripts: [fill.py]
    """)
    project.write(
        "fill.py",
        """
        import os
        from PIL import Image

        def run():
            return Image.new("L", (64, 64), int(os.environ["SHADE"]))
        """,
    )
    done = project.run("run", "--quick", "--json")
    found = json.loads(done.stdout)
    assert row(found, "dark", "script/fill")["max_abs_diff"] == 10
    assert found["recommendation"]["cell"] == found["baseline"]
    page = project.folder / found["html"]
    assert page.read_text().count("data:image/png") == 3
    assert f"Report: {page.relative_to(project.folder)}" in done.stderr
    assert project.run("report", "--format", "html").stdout == page.read_text()
