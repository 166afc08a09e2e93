"""How `lock` resolves, holds and upgrades floating versions."""

import pytest


def releases(project, name, *options, **settings):
    return [cell["releases"][name] for cell in project.json("lock", *options, **settings)["cells"]]


@pytest.mark.network
def test_each_axis_floats_to_the_newest_that_fits(project):
    project.matrix("""
        axes: {python: "<3.12", torch: ">=2.1,<2.2", pillow: ["pillow<10,!=9.5.0"], jpeg: ijg<9d}
        suites: []
    """)
    (cell,) = project.json("lock")["cells"]
    found = [cell["releases"][name] for name in ("python", "torch", "pillow", "ijg")]
    assert [found[0][:5], *found[1:]] == ["3.11.", "2.1.2", "9.4.0", "9c"]
    before = (project.folder / "matrix.lock").read_text()
    assert "Nothing moved" in project.run("lock", "--upgrade").stdout
    assert (project.folder / "matrix.lock").read_text() == before


@pytest.mark.network
def test_the_last_releases_and_the_newest_python_that_has_them(project):
    project.matrix("axes: {python: 3.8, pillow: pillow==last:3}\nsuites: []")
    assert releases(project, "pillow") == ["10.2.0", "10.3.0", "10.4.0"]
    project.matrix("axes: {python: latest, pillow: pillow==9.1.1}\nsuites: []")
    assert releases(project, "python")[0].startswith("3.10.")
    project.matrix("axes: {pillow: pillow>=999}\nsuites: []")
    assert "matrix.yaml:1: no release" in project.run("lock", status=2).stderr


@pytest.mark.network
def test_a_loosened_pin_stays_until_it_is_upgraded(project):
    project.matrix("axes: {pillow: pillow==9.3.0}\nsuites: []")
    project.run("lock")
    project.write("matrix.yaml", "axes: {pillow: pillow<10}\nsuites: []")
    assert releases(project, "pillow") == ["9.3.0"]
    assert "pillow 9.3.0 -> 9.5.0" in project.run("lock", "--upgrade", "-o", "next.lock").stdout
    assert releases(project, "pillow") == ["9.3.0"]
    assert releases(project, "pillow", "--upgrade") == releases(project, "pillow") == ["9.5.0"]


def test_a_new_release_of_a_package_waits_for_an_upgrade(project, index):
    project.matrix("axes: {pillow: pillow==13.0.0}\nsuites: []\npackages: [tiny, still==1.0]")
    for name, version in (("tiny", "1.0"), ("still", "1.0")):
        index.publish(name, version)
    assert releases(project, "tiny", env=index.settings) == ["1.0"]
    for name, version in (("tiny", "1.1"), ("tiny", "2.0rc1"), ("still", "1.1")):
        index.publish(name, version)
    assert releases(project, "tiny", env=index.settings) == ["1.0"]
    (moved,) = project.json("lock", "--upgrade", env=index.settings)["moved"]
    assert [(p["name"], p["before"], p["after"]) for p in moved["packages"]] == [
        ("tiny", "1.0", "1.1")
    ]
    assert releases(project, "tiny", "--upgrade", "--pre", env=index.settings) == ["2.0rc1"]
