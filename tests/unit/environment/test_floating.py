"""How floating versions are written, and which releases they allow."""

import pytest

from harness.errors import InputError
from harness.matrix.axes import normalize
from harness.matrix.load import load
from harness.packages.files import candidates


def ids(project, axes):
    return [cell.id for cell in load(project.write("matrix.yaml", f"axes: {axes}")).cells]


@pytest.mark.parametrize(
    ("axis", "text", "value"),
    [
        ("pillow", "Pillow < 13, >= 11", "pillow>=11,<13"),
        ("pillow", ">=11", "pillow>=11"),
        ("pillow", "latest", "pillow==latest"),
        ("pillow", "pillow_simd==9.*", "pillow-simd==9.*"),
        ("jpeg", "ijg>=9b", "ijg>=9b"),
        ("torch", "torch>=2.6", ">=2.6"),
        ("torch", "2.6.*", "==2.6.*"),
        ("python", "python >= 3.12", ">=3.12"),
    ],
)
def test_a_range_has_one_spelling(axis, text, value):
    assert normalize(axis, text) == normalize(axis, value) == value


def test_ids_spell_the_wish_and_not_the_release(project):
    axes = "{python: latest, torch: '>=2.6,<3', pillow: pillow==12.*, jpeg: ijg>9}"
    assert ids(project, axes) == ["py.latest-torch.ge2.6.lt3-pillow.12.x-ijg.gt9"]
    assert [name.split("-", 2)[2] for name in ids(project, "{pillow: pillow==last:3}")] == [
        f"pillow.latest{ending}-bundled" for ending in ("-2", "-1", "")
    ]


@pytest.mark.parametrize(
    ("axes", "advice"),
    [
        ("{pillow: [pillow>=11,<13]}", 'write "pillow>=11,<13"'),
        ("\n  torch: >=2.6", "in quotes"),
        ("{pillow: pillow>=eleven}", "not a range"),
        ("{pillow: pillow==last:0}", "as in last:3"),
    ],
)
def test_a_mistake_in_a_range_has_its_line(project, axes, advice):
    with pytest.raises(InputError, match=r"matrix\.yaml:\d") as caught:
        ids(project, axes)
    assert advice in str(caught.value)


def test_prereleases_come_only_on_request():
    releases = ["9.5.0", "10.0.0rc1", "9.4.0"]
    assert candidates("pillow", "latest", releases, pre=False) == ["9.5.0", "9.4.0"]
    assert candidates("pillow", "latest", releases, pre=True)[0] == "10.0.0rc1"
    assert candidates("pillow", ">=10.0.0rc1", releases, pre=False) == ["10.0.0rc1"]
    assert candidates("ijg", ">9", ["8d", "9e", "9", "9b"], pre=False) == ["9e", "9b"]
