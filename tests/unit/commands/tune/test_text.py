"""The screen that `tune` prints."""

import re

from synthetic import document, typical

from harness.commands.tune.text import blocks
from harness.report.layout import markdown, terminal

GAIN = {"ratio": 0.5, "ratio_low": 0.4, "ratio_high": 0.625, "verdict": "faster"}


def setting(workers, per_second, cell="base", **others):
    return {
        "cell": cell,
        "workers": workers,
        "threads": None,
        "prefetch": None,
        "per_second": per_second,
        "reason": None,
        "brief": False,
        "memory_bytes": 1200 << 20,
        "shm_bytes": workers << 24,
        "order_changed": False,
        "draws_changed": True,
        **others,
    }


def tuning():
    given, best = setting(0, 100), setting(16, 200, threads=2, prefetch=8)
    change = {"text": "Use <16> workers", "lines": ["num_workers=16"], "notes": [], **GAIN}
    return {
        "loader": "train.py:make",
        "given": given,
        "best": best,
        "gain": GAIN,
        "steps": [{"name": "decode", "seconds": 0.0075}, {"name": "Resize", "seconds": 0.0025}],
        "waiting": 0.2,
        "tried": [
            given,
            setting(1, 90, order_changed=None),
            best,
            setting(2, 150, brief=True),
            setting(4, None, reason="/dev/shm is full"),
            setting(16, 180, "fork"),
        ],
        "changes": [change],
        "undecided": None,
        "notes": [],
    }


def test_the_screen_has_the_gain_the_steps_the_settings_and_the_change(tmp_path):
    text = terminal.render(blocks(document(typical(tmp_path).finish()), tuning()))
    assert max(map(len, text.splitlines())) <= 80
    assert "it gives 200 samples/s: 2.00 times as fast (1.60 to 2.50)." in " ".join(text.split())
    assert "One sample takes 10.0 ms in one process, of which it waits 20%\n" in text
    assert f"  decode  7.50 ms  75%  {'#' * 18}\n" in text
    assert re.search(r"\n0 workers +100 +1200 MiB +- +as written\n", text)
    assert re.search(r"prefetch 8 \(best\)\s+200 +1200 MiB +256 MiB +other draws\n", text)
    assert re.search(r"\n16 workers +180 +1200 MiB +256 MiB\n +in fork\n", text)
    assert "Tried once (other draws): 150 with 2 workers.\n" in text
    assert "Could not run with 4 workers: /dev/shm is full\n" in text
    assert text.endswith("\n      num_workers=16\n")


def test_the_same_answer_as_markdown(tmp_path):
    text = markdown.render(blocks(document(typical(tmp_path).finish()), tuning()))
    assert "| 0 workers | 100 | 1200 MiB | - | as written |" in text
    assert "- **1.** Use &lt;16&gt; workers" in text
