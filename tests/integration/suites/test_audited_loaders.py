"""The audit's mechanism, with real torch: one cell runs all the loaders of audited_loaders.py."""

import json
import shutil

import pytest
from support import ROOT

pytestmark = pytest.mark.engine

TORCH = "axes: {torch: latest+pypi, pillow: pillow==13.0.0}\nsuites: []\n"
# By the loader and its ranks: each finding's kind, what it is between, and its cause.
TRUTH = {
    "sound/1": [],
    "validation/1": [],
    "seeded_by_index/1": [],
    "seeded_by_worker/1": [],
    "copied_generator_mended/1": [],
    "distributed_sampler/2": [],
    "indices_in_a_tensor/1": [],
    "weighted/2": [],
    "own_part/2": [],
    "split_after_loading/2": [],
    "stream/2": [],
    "stream_with_duplicates/1": [],
    "stream_with_shared_shuffle/1": [],
    "endless/1": [],
    "endless_split/1": [],
    "frozen_for_validation/1": [],
    "made_up_files/1": [],
    "epoch_set_by_hand/1": [],
    "padded_with_a_batch/2": [],
    "rows_of_each_rank/2": [],
    "race_behind_a_lock/1": [],
    "reused_buffer_alone/1": [],
    "stream_of_picks/1": [],
    "cursor_split/2": [],
    "cursor_shuffled_in_each_worker/1": [],
    "cursor_over_classes/1": [],
    "random_rows/1": [],
    "iterator_in_one_worker/1": [],
    "iterator_with_an_end/1": ["repeated-samples workers ignored-index"],
    "cursor/1": ["repeated-samples workers ignored-index"],
    "cursor_augmented/1": ["repeated-samples workers ignored-index"],
    "cursor_in_files/2": ["repeated-samples ranks ignored-index"],
    "frozen_by_seed/1": ["repeated-draws epochs frozen-draws"],
    "frozen_by_cache/1": ["repeated-draws epochs frozen-draws"],
    "rows_in_an_order_of_each_rank/2": ["repeated-samples ranks"],
    "rare_race/1": ["wrong-samples workers shared-file"],
    "reused_buffer/1": ["wrong-samples workers reused-buffer"],
    "stream_of_the_same_picks/1": ["repeated-samples workers fixed-seed"],
    "copied_generator/1": [
        "repeated-draws workers copied-generator",
        "repeated-draws epochs copied-generator",
    ],
    "copied_generator_spawned/1": ["repeated-draws workers copied-generator"],
    "copied_into_collate/1": ["repeated-draws workers copied-generator"],
    "seeded_by_id/1": ["repeated-draws epochs fixed-worker-seed"],
    "epoch_misses_workers/1": ["repeated-draws epochs persistent-workers"],
    "ranks_seeded_alike/2": ["repeated-draws ranks same-rank-seed"],
    "one_shuffle/1": ["repeated-order epochs fixed-seed"],
    "sound/2": ["repeated-samples ranks no-distributed-sampler"],
    "split_differently/2": ["repeated-samples ranks", "lost-samples ranks"],
    "uneven_indices/2": ["uneven-ranks ranks"],
    "long_index/2": ["repeated-samples ranks no-distributed-sampler", "lost-samples ranks"],
    "shared_file/1": ["wrong-samples workers shared-file"],
    "rare_error/1": ["error"],
    "crashes/1": ["error crashed"],
    "hangs/1": ["error hung"],
    "stream_unsplit/1": ["repeated-samples workers stream-not-split"],
    "stream_shuffled_before_split/1": ["repeated-samples workers", "lost-samples workers"],
    "stream_split_twice/1": ["lost-samples workers"],
    "stream_in_one_order/1": ["repeated-order epochs fixed-seed"],
    "stream_with_copied_generator/1": [
        "repeated-draws workers copied-generator",
        "repeated-draws epochs copied-generator",
    ],
    "stream_of_fixed_length/1": ["epoch-length workers"],
    "stream_uneven/2": ["uneven-ranks ranks"],
    "endless_unsplit/1": ["repeated-samples workers stream-not-split"],
    "endless_unsplit_files/1": ["repeated-samples workers stream-not-split"],
    "stream_with_rare_error/1": ["error"],
    "used_up_sampler/1": ["epoch-length epochs used-up"],
    "used_up/1": ["epoch-length epochs used-up"],
}
# All others are read in full, so that the machine's load changes nothing.
SHORT = ("long_index", "endless", "endless_split", "endless_unsplit", "endless_unsplit_files")


def requests():
    names = (name.split("/") for name in TRUTH)
    return json.dumps([(name, int(ranks), 0.2 if name in SHORT else None) for name, ranks in names])


def named(evidence):
    words = evidence["kind"], evidence["between"], evidence.get("cause")
    return " ".join(filter(None, words))


def check(lines):
    replies = {reply["name"]: reply for reply in map(json.loads, lines)}
    assert not [reply for reply in replies.values() if "result" not in reply]
    found = {name: reply["result"] for name, reply in replies.items()}
    assert {name: list(map(named, each["evidence"])) for name, each in found.items()} == TRUTH

    def counts(name):
        return [found[name][key] for key in ("samples", "epoch_samples", "complete")]

    assert counts("sound/1") == counts("stream/2") == [96, 96, True]
    assert counts("endless/1")[1:] == [None, False]
    assert found["endless/1"]["unchecked"] == ["samples", "split"]
    assert found["endless_split/1"]["unchecked"] == ["samples"]
    assert found["iterator_in_one_worker/1"]["unchecked"] == ["draws"]
    assert counts("long_index/2")[1:] == [100_000, False]
    assert found["long_index/2"]["evidence"][0]["figures"] == {"repeated": 50_000, "read": 100_000}
    assert found["copied_generator/1"]["evidence"][0]["detail"] == "dataset.generator"
    for name in ("rare_error/1", "stream_with_rare_error/1"):
        (error,), (again,) = found[name]["evidence"], replies[name]["replayed"]["evidence"]
        assert error["detail"].startswith("ValueError: no bits for")
        assert (again["detail"], again["replay"]) == (error["detail"], error["replay"])


def test_each_fault_is_found_with_its_cause_and_no_sound_loader_has_a_finding(project):
    project.matrix(TORCH)
    shutil.copytree(ROOT / "harness", project.folder / "cell/harness")
    shutil.copy(ROOT / "tests/in_cell/audited_loaders.py", project.folder / "cell")
    command = ["python", "cell/audited_loaders.py", requests()]
    check(project.run("shell", "*", "--", *command).stdout.splitlines())
