"""What is stored of a model's answers. docs/model.md explains each key."""

from typing import NotRequired, TypedDict


class Agreement(TypedDict):
    images: int
    top1_changed: float
    top1_changed_low: float
    top1_changed_high: float
    probability_shift: float
    labelled: int
    accuracy: float | None
    accuracy_change: float | None
    accuracy_change_low: float | None
    accuracy_change_high: float | None


class Preprocessing(TypedDict):
    """What a timm model's own evaluation does to an image."""

    size: list[int]
    interpolation: str
    crop: float
    # Its top-1 accuracy on the user's labelled images.
    accuracy: NotRequired[float]


class ModelResult(TypedDict):
    """One pipeline in one cell, against the reference of its family."""

    name: str
    # The cell that the model ran in, and where the images came from.
    ran_in: str
    source: str
    against: str
    against_case: str
    # It has one of these two.
    agreement: Agreement | None
    reason: str | None
    preprocessing: NotRequired[Preprocessing]
