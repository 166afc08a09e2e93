"""What is stored of a model's answers. docs/model.md explains each key."""

from typing import TypedDict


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
