"""The search for settings, on models of loaders whose best setting is known."""

import pytest

from harness.commands.tune import settings
from harness.commands.tune.search import SettingSearch, SettingTrial
from harness.probe.protocol.loaders import Setting

GB = 1 << 30


def facts(workers, **others):
    usual = {"kind": "DataLoader", "style": "indexed", "uses_opencv": False, "shm_bytes": 0}
    own = {"workers": workers, "prefetch": 2 if workers else None}
    return {**usual, **own, "memory_bytes": (1 + workers) * GB // 10, **others}


def searched(rate, cores, given=0, waiting=0.0, memory=100 * GB, **others):
    """`rate` gets the workers, the threads and the prefetch. With 0, the setting fails."""

    def attempt(setting):
        found = rate(*setting[:3])
        return (
            SettingTrial(found, facts(setting.workers))
            if found
            else SettingTrial(reason="it failed")
        )

    own = facts(given, profile={"waiting": waiting}, **others)
    search = SettingSearch(SettingTrial(rate(given, None, None), own), attempt, cores, memory)
    search.run()
    return search


def model(cores, busy, waits=0.0):
    return lambda workers, *_: min(max(1, workers) / (busy + waits), cores / busy) * 0.999**workers


@pytest.mark.parametrize("cores", [1, 2, 6, 16, 96])
@pytest.mark.parametrize("given", [0, 5])
def test_a_busy_loader_gets_one_worker_for_each_core(cores, given):
    search = searched(model(cores, 0.004), cores, given)
    assert search.lead() == Setting(cores if cores > 1 else 0 if given else None)
    assert len(search.trials) <= 12


@pytest.mark.parametrize(("waits", "workers"), [(0.004, 4), (0.02, 12), (0.06, 32), (5, 64)])
def test_a_waiting_loader_gets_more_workers_than_cores(waits, workers):
    search = searched(model(2, 0.004, waits), 2, 2, waits / (waits + 0.004))
    assert search.lead() == Setting(workers)


@pytest.mark.parametrize(("eight", "workers"), [(0.42, 8), (0.45, 12)])
def test_fewer_workers_tie_only_within_the_threshold(eight, workers):
    times = {Setting(16): 0.405, Setting(12): 0.41, Setting(8): eight}
    assert searched(model(2, 0.004), 2).winner(times, 0.05) == Setting(workers)


def test_workers_stop_where_memory_would_run_out():
    search = searched(model(2, 0.001, 1), 2, 2, 0.9, memory=3 * GB)
    assert max(map(search.workers_of, search.trials)) == 16


def test_too_many_workers_for_the_shards_are_left_out():
    search = searched(lambda workers, *_: max(1, workers) * (workers <= 2), 8)
    assert search.lead() == Setting(2)
    assert Setting(2) in search.finalists()
    assert all(search.trials[each].per_second for each in search.finalists())


def test_threads_that_fight_the_workers_are_found():
    def rate(workers, threads, _):
        return min(workers or 1, 8) * 100 if threads == 1 else 300 - workers

    assert searched(rate, 8, given=2).lead() == Setting(8, 1)


def test_each_change_has_a_finalist_without_it():
    def rate(workers, threads, prefetch):
        return min(workers or 1, 4) * (1.5 if threads == 1 else 1) * (1.3 if prefetch else 1)

    assert searched(rate, 4).finalists() == [Setting(4), Setting(4, 1), Setting(4, 1, 4)]


def test_batches_that_cost_more_to_send_than_to_make_need_no_workers():
    assert searched(lambda workers, *_: 100 if workers else 900, 4, given=4).lead() == Setting(0)


def test_an_iterable_with_no_dataloader_has_only_threads_to_try():
    assert set(searched(lambda *_: 1, 8, style=None).trials) == {Setting(), Setting(0, 1)}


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
    old, new = facts(2), facts(8, prefetch=4, uses_opencv=True)
    assert settings.code(old, facts(8), None) == ["DataLoader(..., num_workers=8)"]
    *_, function, torch, opencv, call = settings.code(old, new, 1)
    compile("\n".join((function, torch, opencv, call)), "advice", "exec")
    assert opencv.strip() == "cv2.setNumThreads(1)"
    assert call == "DataLoader(..., num_workers=8, prefetch_factor=4, worker_init_fn=set_threads)"
