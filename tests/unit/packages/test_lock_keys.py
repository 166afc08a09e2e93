"""A key of the lock gives its part back, and no two parts share one."""

from dataclasses import replace

from hypothesis import example, given
from hypothesis import strategies as st

from harness.environment.files.lines import Line
from harness.environment.model import Environment
from harness.matrix.axes import AXES, package_axis
from harness.matrix.cells import Cell
from harness.packages.files import File
from harness.packages.lock.parts import Part, PartKind, need_of, parts_of
from harness.packages.lock.solve_options import SolveOptions

# Some are also words of a key.
NAMES = st.sampled_from(["six", "a-b", "terms", "axis", "file"])
RELEASES = st.from_regex(r"[1-3]\.[0-2](\.[01])?(rc1|\.post1)?", fullmatch=True)
RANGES = st.sampled_from([">=1", "<2,>=1.1", "==1.*", "~=1.2", "!=1.1,>1"])
VERSIONS = RELEASES | RANGES | st.sampled_from(["latest", "latest-2"])
DATES = st.sampled_from(["", "2024-06-20", "2024-06-20T10:30:00Z"])

COMPARISONS = st.builds(
    "{} {} '{}'".format,
    st.sampled_from(["os_name", "python_version", "extra"]),
    st.sampled_from(["==", "<", "in", "not in"]),
    st.text('ab 3.;"', max_size=5),
)
MARKERS = st.recursive(
    COMPARISONS,
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner),
    max_leaves=4,
)
REQUIREMENTS = st.builds(
    lambda *words: Line.of("".join(words)).text,
    NAMES | st.sampled_from(["python", "torch", "torchvision"]),
    st.sampled_from(["", "[a]", "[a,b]"]),
    st.just("") | RELEASES.map("=={}".format) | RANGES,
    st.just("") | MARKERS.map(";{}".format),
)
PYTHONS = st.sampled_from(["3.9", "3.11", "3.11.9", "latest", ">=3.10,<3.13"])
TORCHES = st.just("none") | st.builds("{}{}".format, VERSIONS, st.sampled_from(["", "+pypi"]))
PILLOWS = st.one_of(
    st.builds("{}=={}".format, st.sampled_from(["pillow", "pillow-simd"]), RELEASES),
    RANGES.map("pillow{}".format),
    st.sampled_from(["pillow @ ../My Pillow python=3", "pillow @ git+https://a.test/b@c"]),
)
FILES = st.builds(
    Environment.of, st.text("ab,:= /.é", max_size=8), st.lists(NAMES, min_size=1, max_size=2)
)


@st.composite
def cells(draw):
    given = draw(st.fixed_dictionaries({"python": PYTHONS}, optional={"torch": TORCHES}))
    given |= draw(st.fixed_dictionaries({}, optional={"pillow": PILLOWS}))
    values = {name: AXES[name].parse(text) for name, text in given.items()}
    for name, text in draw(st.dictionaries(NAMES, VERSIONS | st.just("none"), max_size=2)).items():
        values[name] = package_axis(name).parse(text)
    file = draw(st.none() | FILES)
    cell = Cell.of_environment(file, values) if file else Cell.of(values)
    torchvision = draw(st.just("") | VERSIONS.map(AXES["torch"].parse))
    return replace(cell, as_of=draw(DATES), torchvision=torchvision)


@st.composite
def parts(draw):
    """Draw all parts of a cell, and what a file of it needs."""
    cell = draw(cells())
    filename = draw(NAMES) + draw(st.sampled_from(["-1.0.tar.gz", "-1.0+a-py3-none-any.whl"]))
    need = need_of(File("pypi", "a", "1.0", filename, "ab" * 32, 1), "3.11", cell.as_of)
    return [*parts_of(cell, draw(st.lists(REQUIREMENTS, max_size=3))).values(), need]


@given(cells().map(SolveOptions.of))
def test_the_word_of_options_gives_them_back(options):
    assert SolveOptions.parse(str(options)) == options
    assert " " not in str(options)


@given(st.lists(cells().map(SolveOptions.of), min_size=2, max_size=5))
def test_different_options_never_share_a_word(options):
    assert len(set(map(str, options))) == len(set(options))


@given(parts())
@example([Part(PartKind.PACKAGES, "3.11", "none", ("torchvision==0.15",))])
@example([Part(PartKind.PACKAGES, "3.11", "none", ("six",), torchvision="==0.15.*")])
def test_a_key_gives_its_part_back(own):
    assert [Part.parse(str(part)) for part in own] == own


@given(parts(), parts())
def test_different_parts_never_share_a_key(one, other):
    both = {*one, *other}
    assert len(set(map(str, both))) == len(both)
