"""What a setting does to the batches, and the code that makes it."""

import pytest

from harness.commands.tune import settings


def facts(workers, persistent=False, **others):
    own = {"workers": workers, "prefetch": 2 if workers else None, "uses_opencv": False}
    return {**own, "workers_setup": {"persistent": persistent}, **others}


@pytest.mark.parametrize(
    ("style", "order", "values", "repeatable", "text"),
    [
        ("indexed", "abc", "xyzw", True, "same batches"),
        ("indexed", "abc", "xyq", True, "other draws"),
        ("indexed", "acb", "xzy", True, "other order"),
        ("indexed", "abc", "pqr", False, "same order"),
        ("stream", "", "xzy", True, "other order"),
        ("stream", "", "xzy", False, "cannot tell"),
    ],
)
def test_what_a_setting_does_to_the_batches(style, order, values, repeatable, text):
    given = facts(1, style=style, order=list("abc" if order else ""), values=list("xyz"))
    own = facts(2, style=style, order=list(order), values=list(values))
    assert settings.effect_text(*settings.effect(own, given, repeatable)) == text


def test_the_code_names_only_what_changes():
    assert settings.code(facts(2), facts(8), None) == ["DataLoader(..., num_workers=8)"]
    assert settings.code(facts(2), facts(2, True, prefetch=4, uses_opencv=True), 1) == [
        "DataLoader(..., persistent_workers=True, prefetch_factor=4)",
        "export OMP_NUM_THREADS=1",
        "# In the DataLoader's worker_init_fn, call cv2.setNumThreads(1)",
    ]
