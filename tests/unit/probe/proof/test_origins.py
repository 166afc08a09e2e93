"""The proof finds a module that would not load from the distribution that was asked for."""

import base64
import hashlib

import pytest

from harness.measure.expectations import judge
from harness.probe.proof.libraries import installed
from harness.probe.proof.origins import foreign_modules


@pytest.fixture
def install(project, monkeypatch):
    def install(name, code):
        digest = base64.urlsafe_b64encode(hashlib.sha256(code.encode()).digest()).decode()
        project.write("site/gadget/__init__.py", code)
        project.write(f"site/{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1")
        project.write(
            f"site/{name}-1.dist-info/RECORD", f"gadget/__init__.py,sha256={digest[:-1]},1"
        )
        monkeypatch.syspath_prepend(project.folder / "site")
        installed.cache_clear()

    yield install
    installed.cache_clear()


def test_a_module_from_its_own_distribution_is_not_foreign(install):
    install("gadget", "A")
    assert foreign_modules(["gadget", "absent-one", "json"]) == {}


def test_a_module_earlier_on_the_path(install, project, monkeypatch):
    install("gadget", "A")
    shadow = project.write("first/gadget.py", "B")
    monkeypatch.syspath_prepend(shadow.parent)
    assert foreign_modules(["gadget"]) == {"gadget": str(shadow)}


def test_a_module_that_another_distribution_overwrote(install):
    install("gadget", "A")
    install("rival", "B")
    assert foreign_modules(["gadget", "rival"]) == {"gadget": "gadget/__init__.py of rival 1"}


def test_a_module_that_should_be_absent(project, monkeypatch):
    stray = project.write("first/stray_one.py", "")
    monkeypatch.syspath_prepend(stray.parent)
    assert foreign_modules(["stray-one"]) == {"stray-one": str(stray)}


@pytest.mark.parametrize(
    ("expected", "found", "reason"),
    [
        ({"six": "1.16", "idna": None}, {}, None),
        ({"six": "1.15.0"}, {}, "asked for six 1.15.0 and loaded 1.16.0"),
        ({"six": None}, {}, "asked for six none and loaded 1.16.0"),
        ({"pinned idna": "3.7"}, {}, "asked for idna 3.7 and loaded none"),
        ({"numpy": "2.0"}, {"numpy": "1.26.4"}, "asked for numpy 2.0 and loaded 1.26.4"),
        ({"six": "1.16"}, {"foreign": {"six": "/six.py"}}, "asked for six 1.16 and found /six.py"),
    ],
)
def test_the_verdict(expected, found, reason):
    proof = {"errors": {}, "installed": {"six": "1.16.0", "numpy": "2.0"}, **found}
    assert judge(expected, proof)[1] == reason
