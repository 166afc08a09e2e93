"""The matrix as people type it: any spelling gives the same cells, and any mistake a message."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.matrix.load import load

PLAIN = """axes:
  python: [3.10]
  torch: [2.6.0+pypi]
  pillow: [pillow==12.1.1, pillow-simd==12.1.1.post0]
  jpeg: [libjpeg-turbo==3.2.0]
include:
  - {python: 3.10, jpeg: ijg==9e}
  - {image: 'example.test/Prod:v1'}
threshold: 5%
data: [My Photos]
"""
SPELLINGS = [
    ("axes:", "AXES:"),
    ("python: [3.10]", "Python: '3.10'"),
    ("[2.6.0+pypi]", "torch == 2.6+PyPI"),
    ("pillow==12.1.1,", "12.1.1 ,"),
    ("pillow-simd==", "Pillow_SIMD == "),
    ("[libjpeg-turbo==3.2.0]", "&turbo LibJPEG-Turbo==3.2"),
    ("{python: 3.10, jpeg: ijg==9e}", "{<<: {python: 3.10, jpeg: bundled}, jpeg: 9E}"),
    ("threshold:", "x-spare: &spare {any: thing}\nthreshold:"),
    ("5%", "0.05"),
    ("[My Photos]", "{path: My Photos}  # a comment"),
    ("\n", "\r\n"),
]


def read(folder, text):
    (path := folder / "typed.yaml").write_bytes(text.encode(errors="surrogatepass"))
    return load(path)


@given(st.sets(st.sampled_from(SPELLINGS)), st.sampled_from(["", "\ufeff", "---\n"]))
def test_any_mix_of_spellings_gives_the_same_matrix(tmp_path_factory, chosen, start):
    folder, text = tmp_path_factory.getbasetemp(), PLAIN
    for spelling in (spelling for spelling in SPELLINGS if spelling in chosen):
        text = text.replace(*spelling)
    usual, typed = read(folder, PLAIN), read(folder, start + text)
    assert len(usual.cells) == 4
    assert (typed.cells, typed.threshold, typed.data) == (usual.cells, 0.05, usual.data)


PIECES = st.sampled_from(
    [
        *"[]{},:-#&*!|>'\"@\t\n ~%=<+",
        *("null", "latest", "last:2", "<<", "&a", "*a", "git+", "pillow @ ", "env", "image", "1e9"),
    ]
)


@pytest.mark.fuzz
@given(
    st.lists(
        st.tuples(st.integers(0, len(PLAIN)), st.integers(0, 9), PIECES | st.text()), max_size=4
    )
)
def test_any_slip_gives_cells_or_a_message_with_the_file(tmp_path_factory, slips):
    text = PLAIN
    for place, length, piece in slips:
        text = text[:place] + piece + text[place + length :]
    try:
        matrix = read(tmp_path_factory.getbasetemp(), text)
    except InputError as error:
        problem = error
    else:
        ids = [cell.id for cell in matrix.cells]
        assert len(set(ids)) == len(ids)
        return
    assert "typed.yaml:" in problem.cause


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("axes: {image: a}", "no axis"),
        ("include: {image: a, torch: 2.6.0}", "taken as it is"),
        ("include: [{image: a/b}, {image: 'a:b'}]", "two images"),
        ("base_image: 'a b'", "not an image's name"),
        ("axes: {torch: 2.6.0+cu124}", "add +pypi"),
        ("axes: {pillow: 'pillow @ git+https://me:secret@git.test/p'}", "password"),
        ("axes: {pillow: 'pillow @ git+ext::sh'}", "not the address"),
        ("data: {path: a, samples: 0}", "from 1 to 1000"),
        ("data: {seed: 1}", "no path"),
        ("data: [s-{000..019}.tar]", "in quotes"),
        ("include: {image: null}", "no name"),
        ("axes: {pillow: 'pillow @ git+https://git.test/p#main'}", "@REF"),
    ],
)
def test_mistakes_in_the_users_own_sources(tmp_path, text, words):
    with pytest.raises(InputError) as caught:
        read(tmp_path, f"# a first line\n{text}")
    assert words in str(caught.value)
    assert "typed.yaml:2" in str(caught.value)
    assert "secret" not in str(caught.value)
