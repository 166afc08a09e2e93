"""What a cell contains does not depend on the order in which cells are locked."""

import itertools
from dataclasses import replace

import pytest
from catalog import Catalog
from servers import open_index

from harness.environment.model import Environment
from harness.matrix.cells import Cell
from harness.packages.cache import Cache
from harness.packages.files import File
from harness.packages.lock.cell_files import CellFiles
from harness.packages.lock.file import Lock
from harness.packages.lock.parts import PartKind, needed_parts
from harness.packages.solve.resolver import Resolver
from harness.packages.update import missing_parts
from harness.progress import Progress
from harness.search.locks import Anchor, SearchLock
from harness.search.trials import Setup

PLAIN = Cell.of({})
# The first needs an old `lib` and an old `tool`. The others would take the newest.
OLD = Setup("old", PLAIN, ("app==1.0", "strict"))
NEW = Setup("new", PLAIN, ("app==2.0", "relaxed"))
AXIS = Setup("axis", Cell.of({"app": "latest"}))
FILE = Setup("file", Cell.of_environment(Environment.of("r.txt", ["app==2.0", "pillow==1.0"])))
SETUPS = (OLD, NEW, AXIS, FILE)
ORDERS = [SETUPS, SETUPS[::-1], (AXIS, OLD, FILE, NEW)]


@pytest.fixture(scope="module")
def public():
    with open_index() as index:
        for name, version in itertools.product(("lib", "tool"), ("1.0", "2.0")):
            index.publish(name, version)
        index.publish("pillow", "1.0")
        index.publish("app", "1.0", requires=["lib<2"])
        index.publish("app", "2.0", requires=["lib"])
        for name, tool in (("strict", "tool<2"), ("relaxed", "tool")):
            catalog = Catalog(ending="")
            pyproject = f"[build-system]\nrequires = ['{tool}']\nbuild-backend = 'tool'"
            catalog.publish_sdist(name, 1, more={"pyproject.toml": pyproject})
            index.add(name, *next(iter(catalog.files.items())))
        yield index


@pytest.fixture
def cache(public, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"{public.origin}/simple")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return Cache(tmp_path_factory.getbasetemp() / "order-cache")


def parts_of_all(setups):
    parts = (part for each in setups for part in needed_parts([each.cell], each.requirements))
    return list(dict.fromkeys(parts))


def lock_without_packages():
    """Make up the other parts, so that conda-forge is not asked."""
    stack = {"python": "3.11.9", "numpy": "2.0.0"}
    files = tuple(File("conda", name, stack[name], "", "", 0) for name in stack)
    parts = [part for part in parts_of_all(SETUPS) if part.kind is not PartKind.PACKAGES]
    return Lock(dict.fromkeys(parts, files))


def contents(lock):
    """Give the version of each package and build tool, by the name of the setup."""
    found = {}
    for setup in SETUPS:
        files = CellFiles.of(setup.cell, setup.requirements, lock)
        tools = [tool for build in files.builds for tool in build.tools]
        found[setup.name] = {file.name: file.version for file in (*files.packages, *tools)}
    return found


@pytest.mark.parametrize("order", ORDERS)
def test_a_matrix_gives_each_cell_the_newest_that_fits_it(cache, order):
    lock = lock_without_packages()
    missing_parts.complete(lock, parts_of_all(order), cache, Progress())
    assert contents(lock) == {
        "old": {"app": "1.0", "lib": "1.0", "strict": "1.0", "tool": "1.0"},
        "new": {"app": "2.0", "lib": "2.0", "relaxed": "1.0", "tool": "2.0"},
        "axis": {"app": "2.0", "lib": "2.0"},
        "file": {"app": "2.0", "lib": "2.0"},
    }


@pytest.mark.parametrize("order", ORDERS)
def test_a_search_keeps_the_packages_of_its_anchor_whichever_setup_comes_first(cache, order):
    lock = lock_without_packages()
    locks = SearchLock(lock, lock, Resolver(cache), cache, Anchor(ends=[OLD]))
    for setup in order:
        locks.add(setup)
    assert contents(lock) == {
        "old": {"app": "1.0", "lib": "1.0", "strict": "1.0", "tool": "1.0"},
        "new": {"app": "2.0", "lib": "1.0", "relaxed": "1.0", "tool": "2.0"},
        "axis": {"app": "2.0", "lib": "1.0"},
        "file": {"app": "2.0", "lib": "1.0"},
    }


def test_an_end_that_cannot_be_installed_is_no_anchor(cache):
    impossible = replace(OLD, requirements=("app==1.0", "lib==2.0"))
    lock = lock_without_packages()
    locks = SearchLock(lock, lock, Resolver(cache), cache, Anchor((), [impossible], [OLD, NEW]))
    locks.add(NEW)
    assert CellFiles.of(NEW.cell, NEW.requirements, lock).versions["lib"] == "1.0"
