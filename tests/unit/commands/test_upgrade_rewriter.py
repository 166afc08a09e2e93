"""What `upgrade --write` makes of requirements files as people have them."""

import shlex
import tempfile
from pathlib import Path

import pip_requirements_parser
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.commands.upgrade.rewriter import Rewriter
from harness.commands.upgrade.writer import Writer
from harness.environment.readers import read_requirements
from harness.errors import InputError


def hashes(name, version):
    return [f"{version}a", f"{version}b"]


@pytest.fixture
def rewrite(tmp_path):
    def run(text, versions, reasons=None, required=(), target="main.txt", **others):
        for name, content in {"main": text, **others}.items():
            (tmp_path / f"{name}.txt").write_bytes(content.encode())
        file, more = read_requirements(tmp_path / "main.txt"), {"reasons": reasons or {}}
        rewriter = Rewriter(
            file, "3.11", tmp_path / target, versions, required, hashes=hashes, **more
        )
        return rewriter.data().decode()

    return run


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("demo-pkg==1.0", "demo-pkg==2.0"),
        ("Demo_Pkg == 1.0   # ours", "Demo_Pkg==2.0   # ours"),
        ("  demo.pkg[a, b]===1.0;python_version>'3'", "  demo.pkg[a, b]==2.0;python_version>'3'"),
        ("demo-pkg==1.0+cpu ; os_name == 'posix'", "demo-pkg==2.0 ; os_name == 'posix'"),
        ("demo-pkg (>=1.0, <1.5)", "demo-pkg==2.0,>=1.0"),
        ("demo-pkg~=1.1\t# why", "demo-pkg==2.0\t# why"),
        ("demo-pkg<3,==1.0", "demo-pkg<3,==2.0"),
        ("demo-pkg \\\n  ==1.0", "demo-pkg==2.0"),
        ("demo-pkg==${OLD} ; os_name == 'posix'", "demo-pkg==2.0 ; os_name == 'posix'"),
        ("${WHOLE}", 'demo-pkg[x]==2.0 ; os_name == "posix"'),
        ("demo-pkg==1.0 --config-settings a=b", "demo-pkg==2.0 --config-settings a=b"),
        ("pillow @ file:///pillow-1.0-py3-none-any.whl",) * 2,
        ("demo-pkg>=1.0", "demo-pkg>=1.0"),
        ("demo-pkg", "demo-pkg"),
        ("demo-pkg==2.0.0+cu124", "demo-pkg==2.0.0+cu124"),
        ("demo-pkg==1.0; sys_platform == 'win32'", "demo-pkg==1.0; sys_platform == 'win32'"),
    ],
)
def test_only_the_version_of_a_line_changes(rewrite, before, after, monkeypatch):
    monkeypatch.setenv("OLD", "1.0")
    monkeypatch.setenv("WHOLE", 'demo-pkg[x]==1.0; os_name == "posix"')
    around = "# demo-pkg==1.0\n--pre\n\n{}\n-e .\nother==1.0\n"
    versions = {"demo-pkg": "2.0", "pillow": "2.0"}
    assert rewrite(around.format(before), versions) == around.format(after)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_a_file_keeps_its_encoding_and_its_line_ends(tmp_path, encoding):
    path, head = tmp_path / "main.txt", f"# coding: {encoding.replace('-sig', '')}\r\n# é\r\n"
    path.write_bytes(f"{head}a==1".encode(encoding))
    data = Rewriter(read_requirements(path), "3.11", path, {"a": "2"}).data()
    assert data == f"{head}a==2\r\n".encode(encoding)


def test_a_package_that_is_held_back_gets_a_pin_and_its_reason(rewrite):
    reasons = dict.fromkeys("abc", "It\nbreaks.")
    text = rewrite("a>=1  # ours\nb==1\n", {"a": "2", "b": "1", "c": "3", "d": "4"}, reasons, "c")
    assert text.splitlines() == [
        "a==2,>=1  # ours  # held back: It breaks.",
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
        "# -r deep.txt (its lines follow)",
        "a==2",
        "--requirement=same.txt  # ours",
    ]
    assert rewrite("-r same.txt\n", {}, target="out/w.txt") == "-r ../same.txt\n"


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


def test_paths_keep_their_quotes_and_variables_in_another_folder(rewrite, tmp_path, monkeypatch):
    monkeypatch.setenv("WHICH", "cpu")
    (tmp_path / "wheels").mkdir()
    text = '-r "my base.txt"\n-c ${WHICH}.txt  # ours\n-f wheels\n'
    moved = rewrite(text, {}, target="out/w.txt", cpu="", **{"my base": ""})
    assert moved == "-r '../my base.txt'\n-c '../${WHICH}.txt'  # ours\n--find-links ../wheels\n"


@pytest.mark.parametrize("text", ["-r old.txt", "-c link.txt", "-r between.txt"])
def test_a_target_that_the_new_file_names_is_refused(project, text):
    old = project.write("old.txt", "a==1")
    project.write("between.txt", "-r ./old.txt")
    old.with_name("link.txt").symlink_to(old)
    with pytest.raises(InputError, match="would be lost"):
        Writer(old, [read_requirements(project.write("new.txt", text))])


def test_a_target_that_is_no_requirements_file_is_refused(project):
    old = read_requirements(project.write("old.txt", "a==1"))
    with pytest.raises(InputError, match="no requirements file"):
        Writer(project.write("job.py", "import a"), [old])


@pytest.mark.parametrize(
    "line",
    [
        "--find-links https://me:MADEUP@index.test/wheels",
        "--extra-index-url https://index.test/madeup/simple",
        "tool @ https://files.test/tool.zip?token=MADEUP",
    ],
)
def test_no_secret_is_copied_out_of_an_included_file(rewrite, line):
    private = f"{line}\na==1\n"
    assert rewrite("-r private.txt\n", {"a": "1"}, private=private) == "-r private.txt\n"
    with pytest.raises(InputError, match=r"private\.txt:1: .* password"):
        rewrite("-r private.txt\n", {"a": "2"}, private=private)


def test_a_password_stays_in_its_own_file_and_a_variable_goes_anywhere(rewrite, monkeypatch):
    monkeypatch.setenv("LOGIN", "MADEUP")
    literal, named = (
        f"-i https://me:{word}@index.test/simple\n" for word in ("MADEUP", "${LOGIN}")
    )
    assert rewrite(literal, {}) == literal
    with pytest.raises(InputError, match="password"):
        rewrite(literal, {}, target="other.txt")
    text = rewrite("-r base.txt", {"a": "2"}, base=f"# use MADEUP\n{named}a==1  # MADEUP")
    assert text.splitlines()[1:] == [named.strip(), "a==2"]


@st.composite
def requirement(draw, name):
    """A pin of release 1.0, in one of the spellings that pip accepts."""

    def one_of(*texts):
        return draw(st.sampled_from(texts))

    def gap(least=""):
        return least + one_of("", " ", " \\\n  ")

    spelled = one_of(name, name.upper(), name.replace("-", "_"), name.replace("-", "."))
    pin = one_of("==1.0", "== 1.0", "===1.0", "<9,==1.0", "==1.0, >=0.5", "(==1.0)", "==1.0+cpu")
    text = one_of("", "  ") + spelled + one_of("", "[x]", " [x, y]") + gap() + pin
    text += one_of("", f"{gap(' ')};{gap()}os_name == 'posix'", ' ; python_version < "3"')
    text += one_of(
        "", f"{gap(' ')}--hash=sha256:aa", f" --hash sha256:aa{gap(' ')}--hash=sha256:bb"
    )
    return text + one_of("", "  # a==1.0 ; --hash", "\t#")


def as_pip_reads(path):
    """List the requirements by another way through pip's parser than the product's."""
    parsed = pip_requirements_parser.RequirementsFile.from_file(str(path), include_nested=True)
    assert not parsed.invalid_lines
    return {
        each.name.lower().replace("_", "-").replace(".", "-"): each for each in parsed.requirements
    }


NAMES = ("p-a", "p-b", "p-c")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    rows=st.tuples(*map(requirement, NAMES)),
    filler=st.sampled_from(["", "# p-a==1.0", "--pre", "-i https://index.test/simple", "# \\"]),
    include=st.sampled_from(["-r {}", "-r{}", "--requirement={}", "--requirement {}  # more"]),
    end=st.sampled_from(["", "\n", "\n\n"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    target=st.sampled_from(["main.txt", "other.txt", "out/w.txt"]),
    moving=st.sets(st.sampled_from(NAMES)),
    held=st.sets(st.sampled_from(NAMES)),
)
def test_pip_reads_the_new_releases_and_all_else_as_before(
    rows, filler, include, end, newline, encoding, target, moving, held
):
    with tempfile.TemporaryDirectory() as name:
        main, base, target = (Path(name, each) for each in ("main.txt", "my base.txt", target))
        text = "\n".join([rows[0], filler, include.format(shlex.quote(base.name)), rows[1]]) + end
        main.write_bytes(text.replace("\n", newline).encode(encoding))
        base.write_bytes(rows[2].replace("\n", newline).encode())
        before, file = as_pip_reads(main), read_requirements(main)
        versions = {name: "2.0" if name in moving else "1.0" for name in NAMES} | {"added": "3.0"}
        reasons = dict.fromkeys(held, "It\nbreaks.")
        data = Rewriter(
            file, "3.11", target, versions, ["added"], reasons=reasons, hashes=hashes
        ).data()
        target.parent.mkdir(exist_ok=True)
        target.write_bytes(data)
        after = as_pip_reads(target)

    assert str(after.pop("added").specifier) == "==3.0"
    assert after.keys() == before.keys()
    for name, old in before.items():
        new, limits = after[name], {str(clause) for clause in old.specifier}
        assert (new.name, new.extras, str(new.marker)) == (old.name, old.extras, str(old.marker))
        digests = old.hash_options
        if name in moving and "python_version" not in str(old.marker):
            limits = {limit for limit in limits if not limit.startswith("==")} | {"==2.0"}
            digests = digests and ["sha256:2.0a", "sha256:2.0b"]
        assert ({str(clause) for clause in new.specifier}, new.hash_options) == (limits, digests)
    written = data.decode(encoding)
    assert "\n" not in written.replace(newline, "")
    assert filler in written.splitlines()
