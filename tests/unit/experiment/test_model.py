"""What a model's answers for two pipelines come to, and how the report says it."""

import numpy as np
import pytest
from synthetic import PIL, TENSOR, V2, Maker, document

from harness.data.sample import DataSample
from harness.experiment.model.agreement import agreement, labels_fit
from harness.experiment.model.labels import class_folders, labels
from harness.probe.suites.model import class_indices
from harness.report.layout import terminal
from harness.report.run.text import for_terminal

CAT, DOG = [0.8, 0.2], [0.3, 0.7]
REFERENCE = np.float32([CAT] * 100)
TEN_DOGS = np.float32([DOG] * 10 + [CAT] * 90)


def test_changed_answers_have_wilsons_interval():
    found = agreement(TEN_DOGS, REFERENCE, ())
    ends = found["top1_changed_low"], found["top1_changed_high"]
    assert (found["images"], found["top1_changed"]) == (100, 0.1)
    assert ends == pytest.approx((0.0552, 0.1744), abs=1e-4)
    assert found["probability_shift"] == pytest.approx(0.05)
    assert (found["labelled"], found["accuracy"], found["accuracy_change"]) == (0, None, None)


def test_no_change_on_few_images_proves_little():
    found = agreement(REFERENCE[:10], REFERENCE[:10], [0] * 10)
    assert found["top1_changed"] == found["accuracy_change"] == 0
    assert found["top1_changed_high"] > 0.25
    assert found["accuracy_change_low"] < -0.1 < 0.1 < found["accuracy_change_high"]


def test_accuracy_counts_gains_and_losses_among_the_labelled():
    found = agreement(TEN_DOGS, REFERENCE, [1] * 2 + [0] * 48 + [None] * 50)
    assert (found["labelled"], found["accuracy"]) == (50, 42 / 50)
    assert found["accuracy_change"] == pytest.approx((2 - 8) / 50)
    assert found["accuracy_change_low"] < -0.12 < found["accuracy_change_high"]


@pytest.mark.parametrize(
    ("folders", "names", "outputs", "wanted"),
    [
        (["n02", "n07"], ("n07", "n01", "n02"), 3, [2, 0]),
        (["cat", "dog"], (), 2, [0, 1]),
        (["10", "2"], (), 1000, [10, 2]),
        (["cat", "dog"], ("n01", "n02", "n03"), 3, []),
        (["2023", "2024"], (), 1000, []),
    ],
)
def test_class_folders_count_only_if_they_fit_the_model(folders, names, outputs, wanted):
    assert class_indices(folders, names, outputs) == wanted


def test_a_folder_for_each_class_number_is_not_counted_in_the_order_of_text():
    folders = sorted(map(str, range(11)))
    assert class_indices(folders, tuple("abcdefghijk"), 11) == list(map(int, folders))
    assert class_indices(folders, (), 11) == list(range(11))


@pytest.mark.parametrize(
    ("known", "fit"),
    [
        ([0] * 100, True),
        ([0] * 70 + [1] * 30, True),
        ([0, 1] * 50, False),
        # Imagenette's first class is ImageNet's too, and its other nine are not.
        (list(range(10)) * 10, False),
        ([0, 0] + [None] * 98, False),
        ([None] * 100, False),
    ],
)
def test_numbers_are_the_models_classes_only_if_it_clearly_agrees_with_most(known, fit):
    assert labels_fit(REFERENCE, known) is fit


def test_a_label_is_the_cls_or_else_the_folder(tmp_path):
    for name in ("dog", "cat", ".cache"):
        (tmp_path / name).mkdir()
    keys = ["dog/more/a.jpg", "loose.jpg", "b", "c", "d"]
    record = {"samples": [{"shard": str(tmp_path), "key": key} for key in keys]}
    sample = DataSample(tmp_path, record, [None, None, b"0\n", b"7", b"tabby"])
    assert class_folders(sample) == ["cat", "dog"]
    assert labels(sample, {"cat": 0, "dog": 1}, 2) == [1, None, 0, None, None]


def screen(folder, results):
    maker = Maker(folder).cell("base")
    for (case, seconds, levels), result in zip(
        ((PIL, 1, 0), (V2, 0.5, 1), (TENSOR, 0.2, 40)), results, strict=True
    ):
        model = {"name": "timm/net", "ran_in": "base", "source": "data", "against": "base"}
        model |= {"against_case": PIL, "agreement": None, "reason": None, **result}
        maker.time("base", case, seconds, resize=levels).case("base", case, "ok", model=model)
    return " ".join(terminal.render(for_terminal(document(maker.finish()))).split())


def test_the_screen_gives_the_cost_of_the_advice_and_of_the_worst_pipeline(tmp_path):
    own = (REFERENCE, REFERENCE, TEN_DOGS)
    text = screen(tmp_path, [{"agreement": agreement(p, REFERENCE, [0] * 100)} for p in own])
    assert "Model On 100 images, top-1 changes in 0.0% (0.0% to 3.7%)" in text
    title = "How changed pixels affect timm/net, on 100 of your images"
    assert f"{title} {TENSOR}: top-1 changes in 10.0% (5.5% to 17.4%)" in text
    assert "shift by 0.05, accuracy 90.0%: -10.0 points" in text


def test_a_model_that_failed_is_never_read_as_no_change(tmp_path):
    text = screen(tmp_path, [{"reason": "the model failed: boom"}] * 3)
    assert f"Not judged: {PIL} and 2 more: the model failed: boom." in text
    assert "top-1" not in text
