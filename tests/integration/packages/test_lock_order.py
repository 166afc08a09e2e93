"""What a cell contains does not depend on the order in which cells are locked."""

import itertools
from dataclasses import replace

import pytest
from catalog import Catalog
from servers import open_index

from harness.environment.files.index_options import Indexes
from harness.environment.model import Environment
from harness.errors import InputError
from harness.matrix.cells import Cell
from harness.packages.cache import Cache
from harness.packages.files import File
from harness.packages.indexes.conda import Conda
from harness.packages.lock.cell_files import CellFiles
from harness.packages.lock.file import Lock
from harness.packages.lock.parts import PartKind, needed_parts
from harness.packages.solve.resolver import Resolver
from harness.packages.update import missing_parts, upgrades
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
FORK_SDIST = "pillow_simd-9.0.0.tar.gz"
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
        index.add("pillow-simd", FORK_SDIST, b"public")
        for version, minor in (("0.1", 12), ("0.1", 13), ("0.2", 12)):
            index.publish("pillow", version, tag=f"cp3{minor}-none-any")
        yield index


@pytest.fixture
def private():
    with open_index() as index:
        yield index


@pytest.fixture
def cache(public, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"{public.origin}/simple")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return Cache(tmp_path_factory.getbasetemp() / "order-cache")


def parts_of_all(setups):
    parts = (part for each in setups for part in needed_parts([each.cell], each.requirements))
    return list(dict.fromkeys(parts))


def lock_without_packages(setups=SETUPS):
    """Make up the other parts, so that conda-forge is not asked."""
    stack = {"python": "3.11.9", "numpy": "2.0.0"}
    files = tuple(File("conda", name, stack[name], "", "", 0) for name in stack)
    parts = [part for part in parts_of_all(setups) if part.kind is not PartKind.PACKAGES]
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


def cell_of_file(name, lines, index):
    file = Environment.of(name, lines)
    indexes = Indexes(extra_urls=(f"{index.origin}/simple",), lines=file.lines)
    return Cell.of_environment(replace(file, indexes=indexes))


def parts_of_kind(kind, cells):
    return [part for part in needed_parts(cells, ()) if part.kind is kind]


@pytest.mark.parametrize("releases", [("0.1", "0.2"), ("0.2", "0.1")])
def test_the_latest_python_is_the_newest_that_all_cells_can_have(cache, monkeypatch, releases):
    monkeypatch.setattr(Conda, "pythons", lambda conda: ["3.12", "3.13"])
    cells = [Cell.of({"python": "latest", "pillow": f"pillow=={each}"}) for each in releases]
    lock = Lock()
    missing_parts.complete(lock, parts_of_kind(PartKind.WHEEL, cells), cache, Progress())
    assert {wheel.filename for (wheel,) in lock.parts.values()} == {
        "pillow-0.1-cp312-none-any.whl",
        "pillow-0.2-cp312-none-any.whl",
    }


@pytest.mark.parametrize("step", [1, -1])
def test_a_shared_source_is_built_with_the_tools_of_a_private_index(cache, private, step):
    private.publish("tool", "3.0")
    own = Setup("own", cell_of_file("own.txt", ["relaxed", "pillow==1.0"], private))
    setups = (NEW, own)[::step]
    lock = lock_without_packages(setups)
    missing_parts.complete(lock, parts_of_all(setups), cache, Progress())
    (build,) = CellFiles.of(own.cell, (), lock).builds
    assert [(tool.name, tool.version) for tool in build.tools] == [("tool", "3.0")]


def shared_fork(private, step):
    """Two cells ask for the newest Pillow-SIMD, and one of them has a private index too."""
    own = cell_of_file("own.txt", ["pillow-simd"], private)
    cells = (Cell.of({"pillow": "pillow-simd==latest"}), own)
    return parts_of_kind(PartKind.SDIST, cells[::step])


@pytest.mark.parametrize("step", [1, -1])
def test_cells_share_a_fork_that_is_the_same_file_in_their_indexes(cache, private, step):
    private.add("pillow-simd", FORK_SDIST, b"public")
    lock = Lock()
    missing_parts.complete(lock, shared_fork(private, step), cache, Progress())
    assert [file.filename for (file,) in lock.parts.values()] == [FORK_SDIST]


@pytest.mark.parametrize("step", [1, -1])
def test_no_cell_gets_the_fork_of_another_cells_index(cache, private, step):
    parts, former = shared_fork(private, step), Lock()
    missing_parts.complete(former, parts, cache, Progress())
    private.add("pillow-simd", "pillow_simd-9.0.1.tar.gz", b"private")
    conflict = "pillow-simd==latest, and their indexes give different files"
    with pytest.raises(InputError, match=conflict):
        missing_parts.complete(Lock(), parts, cache, Progress())
    with pytest.raises(InputError, match=conflict):
        upgrades.upgrade(former, parts, cache, Progress(), {}, pre=False)
