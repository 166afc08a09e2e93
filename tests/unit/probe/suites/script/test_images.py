"""Images in a script's output: where they are found, and which get the tolerance."""

import pytest

HOLDERS = [
    "types.SimpleNamespace(image=X, label=1)",
    "collections.namedtuple('Pair', 'image label')(X, 1)",
    "dataclasses.make_dataclass('S', ['image'], slots=True)(X)",
    "__import__('attrs').make_class('A', ['image'], slots=True)(X)",
    "type('Hidden', (types.SimpleNamespace,), {'__repr__': lambda _: 'same'})(image=X)",
    "type('Shared', (), {'image': X})()",
    "type('Computed', (), {'image': property(lambda _: X)})()",
    "type('Batches', (), {'__iter__': lambda _: iter([X])})()",
    "collections.defaultdict(list, a=[collections.deque([X])])",
    "{'a': X}.values()",
    "{'a': X}.items()",
    "types.MappingProxyType({'a': X})",
    "itertools.islice([X], 1)",
    "zip('a', map(lambda _: (X for _ in 'b'), 'c'))",
    "itertools.chain(range(50), [X])",
    "np.array([None, {'a': X}], dtype=object)",
    "asyncio.sleep(0, X)",
    "ValueError(X)",
    "(lambda held: held.append(held) or held)([X])",
    "encoded(X)",
    "Image.open(encoded(X))",
    "X.save('out.png')",
    "os.makedirs('a/b', exist_ok=True) or X.save('a/b/out.bmp')",
    "X.save('given/out.png')",
    "np.savez_compressed('out.npz', pixels=X)",
    "X.save(path := tempfile.mkstemp('.png')[1]) or path",
    "X.save(path := tempfile.gettempdir() + '/fixed.png') or path",
    "X.save((folder := tempfile.mkdtemp()) + '/a.png') or folder",
    "type('Dataset', (), {'__len__': lambda _: 2, '__getitem__': lambda *_: X})()",
    "__import__('base64').b64encode(encoded(X).getvalue()).decode()",
]


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_image_is_found_and_measured_wherever_it_is(compare, holder):
    large, small = (compare(holder.replace("X", f"image({levels})")) for levels in (20, 1))
    assert (large["output_changed"], large["max_abs_diff"]) == (True, 20)
    assert (small["output_changed"], small["max_abs_diff"]) == (False, 1)


@pytest.mark.parametrize("levels", [1, 3])
@pytest.mark.parametrize(
    ("code", "scale"),
    [
        ("X / 255", "0 to 1"),
        ("(X / 255 - MEAN) / STD", "normalized with std 0.229, 0.224, 0.225"),
        ("((X / 255 - MEAN) / STD).transpose(2, 0, 1)[None]", "normalized with std 0.229, 0.2"),
        ("(X[:1, :1].repeat(8, 0).repeat(8, 1) / 255 - MEAN) / STD", "normalized with std 0.229"),
        ("X / 127.5 - 1", "normalized with std 0.5"),
    ],
)
def test_a_level_before_normalizing_is_a_level_after_it(compare, code, scale, levels):
    found = compare(f"({code}).astype('f4')".replace("X", f"np.array(image({levels}))"))
    assert (found["max_abs_diff"], found["output_changed"]) == (levels, levels == 3)
    assert found["output_scale"].startswith(scale)


@pytest.mark.parametrize(
    "code",
    [
        "X.convert('L')",
        "X.convert('L').save('scan.png')",
        "X.convert('L').convert('F')",
        "Image.fromarray(np.array(X)[..., 0].astype('u2') * 257)",
        "np.array(X)[..., 0]",
        "np.array(X, 'f4').transpose(2, 0, 1)",
        "(np.array(X) / 255 - 0.3) / [0.05, 0.3, 2]",
        "(np.array(X)[..., 0] / 255 - 0.1307) / 0.3081",
        "(np.array(X) + np.random.rand(24, 32, 3)) / 255 / 255",
        "((np.array(X) + np.random.rand(24, 32, 3)) / 255 - MEAN) / STD",
    ],
)
def test_any_other_image_gets_the_tolerance_only_if_it_is_declared(compare, code):
    small, large = (code.replace("X", f"image({levels})") for levels in (1, 20))
    assert "image_outputs" in compare(small)["output_note"]
    assert compare(small, images=[""])["output_changed"] is False
    assert compare(large, images=[""])["output_changed"] is True


@pytest.mark.parametrize(
    ("part", "scan", "mask", "changed"),
    [
        ("result['scan']", 1, 0, False),
        ('result["scan"]', 1, 0, False),
        ("result['scan']", 0, 1, True),
        ("result['sca", 1, 0, True),
    ],
)
def test_a_declared_part_leaves_the_rest_exact(compare, part, scan, mask, changed):
    code = f"{{'scan': [PHOTO[..., 0] + B * {scan}], 'mask': MASK + B * {mask}}}"
    assert compare(code, images=[part])["output_changed"] is changed


@pytest.mark.parametrize("labels", ["np.arange(9)", "MASK.astype('i8')", "np.full((20, 4), 99.5)"])
def test_what_cannot_be_an_image_stays_exact_in_a_declared_output(compare, labels):
    assert compare(f"{labels} + B", images=[""])["output_changed"] is True


def test_an_unknown_scale_is_stated_and_never_makes_a_difference_smaller(compare):
    code = "del STD\ndef run():\n    return (np.array(image(1)) / 255 - 0.4) / 0.3"
    found = compare(code, images=[""])
    assert found["output_scale"] == "-1.08 to 1.6601 (assumed)"
    assert found["max_abs_diff"] == pytest.approx(255 / 210, abs=0.01)
