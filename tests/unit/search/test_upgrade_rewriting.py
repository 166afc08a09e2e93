"""What `upgrade --write` makes of requirements files as people have them."""

import pytest

from harness.matrix.pins import read_requirements
from harness.search.upgrade.rewriting import Rewriter


@pytest.fixture
def rewrite(tmp_path):
    def run(text, versions, reasons=None, required=(), folder=tmp_path, **others):
        for name, content in {"main": text, **others}.items():
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / f"{name}.txt").write_bytes(data)
        lines = read_requirements(tmp_path / "main.txt").for_python("3.11")
        hashes = lambda name, version: [f"{version}a", f"{version}b"]  # noqa: E731
        rewriter = Rewriter(lines, versions, required, reasons or {}, hashes, folder)
        return rewriter.text(tmp_path / "main.txt")

    return run


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("demo-pkg==1.0", "demo-pkg==2.0"),
        ("Demo_Pkg == 1.0   # ours", "Demo_Pkg==2.0   # ours"),
        ("  demo.pkg[a, b]===1.0;python_version>'3'", "  demo.pkg[a, b]==2.0;python_version>'3'"),
        ("demo-pkg==1.0+cpu ; os_name == 'posix'", "demo-pkg==2.0 ; os_name == 'posix'"),
        ("demo-pkg (>=1.0, <1.5)", "demo-pkg==2.0"),
        ("demo-pkg~=1.1\t# why", "demo-pkg==2.0\t# why"),
        ("demo-pkg>=1.0", "demo-pkg>=1.0"),
        ("demo-pkg", "demo-pkg"),
        ("demo-pkg==2.0.0+cu124", "demo-pkg==2.0.0+cu124"),
        ("demo-pkg==1.0; sys_platform == 'win32'", "demo-pkg==1.0; sys_platform == 'win32'"),
    ],
)
def test_only_the_version_of_a_line_changes(rewrite, before, after):
    around = "# demo-pkg==1.0\n--pre\n\n{}\n-e .\nother==1.0\n"
    assert rewrite(around.format(before), {"demo-pkg": "2.0"}) == around.format(after)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_keeps_its_line_ends(rewrite, encoding):
    assert rewrite("# é\r\na==1".encode(encoding), {"a": "2"}) == "# é\r\na==2\r\n"


def test_a_package_that_is_held_back_gets_a_pin_and_its_reason(rewrite):
    reasons = dict.fromkeys("abc", "It\nbreaks.")
    text = rewrite("a>=1  # ours\nb==1\n", {"a": "2", "b": "1", "c": "3", "d": "4"}, reasons, "c")
    assert text.splitlines() == [
        "a==2  # ours  # held back: It breaks.",
        "b==1  # held back: It breaks.",
        "c==3  # held back: It breaks.",
    ]


def test_a_reason_is_replaced_by_the_next_and_goes_when_the_package_moves(rewrite):
    first = rewrite("a==1  # ours\n", {"a": "2"}, {"a": "One."})
    assert rewrite(first, {"a": "2"}, {"a": "Two."}) == "a==2  # ours  # held back: Two.\n"
    assert rewrite(first, {"a": "3"}) == "a==3  # ours\n"


def test_hashes_are_renewed_and_a_new_dependency_gets_them_too(rewrite):
    def entry(name, version, more=""):
        hashes = "".join(f" \\\n    --hash=sha256:{version}{letter}" for letter in "ab")
        return f"{name}=={version}{hashes}{more}\n"

    via, reason = "\n    # via us", "\n    # held back: No."
    old = entry("a", "1", via) + entry("b", "1") + entry("gone", "1")
    new = rewrite(old, {"a": "2", "b": "1", "c": "3", "gone": None}, {"a": "No."}, "abc")
    gone = "# gone==1  # held back: the other packages no longer need it.\n"
    assert new == entry("a", "2", reason + via) + entry("b", "1") + gone + entry("c", "3")
    assert rewrite(new, {"a": "4"}).startswith(entry("a", "4", via))


def test_a_file_that_is_named_is_copied_in_only_if_it_must_change(rewrite, tmp_path):
    files = {"base": "# base\n-r deep.txt\n", "deep": "a==1\n-r main.txt\n", "same": "b==1\n"}
    text = rewrite("-r base.txt\n--requirement=same.txt  # ours\n", {"a": "2", "b": "1"}, **files)
    assert text.splitlines() == [
        "# -r base.txt (its lines follow)",
        "# base",
        "# -r deep.txt (its lines follow)",
        "a==2",
        "--requirement=same.txt  # ours",
    ]
    assert rewrite("-r same.txt\n", {}, folder=tmp_path / "out") == "-r ../same.txt\n"


def test_constraints_that_no_longer_fit_become_pins(rewrite):
    versions, limits = {"a": "1", "b": "2", "c": "2", "d": "3"}, "a==2\nb==2\nd==3\nunused==1\n"
    text = rewrite("-c limits.txt\na\nc\nd\n", versions, {"a": "No."}, limits=limits)
    assert text.splitlines() == [
        "# -c limits.txt (its pins are in this file)",
        "a==1  # held back: No.",
        "c",
        "d==3",
        "b==2",
    ]
