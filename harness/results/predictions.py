"""What is stored of a model's answers."""

from typing import NotRequired, TypedDict


class Agreement(TypedDict):
    #: How many images the figures rest on.
    images: int
    #: The share of the images whose top answer changed.
    top1_changed: float
    #: The lower end of Wilson's 95% interval for that share.
    top1_changed_low: float
    #: Its upper end.
    top1_changed_high: float
    #: The mean total variation between the two sets of probabilities, from 0 to 1.
    probability_shift: float
    #: How many of the images have a label.
    labelled: int
    #: This pipeline's top-1 accuracy. It is null without labels.
    accuracy: float | None
    #: Its change from the reference's.
    accuracy_change: float | None
    #: The lower end of Bonett and Price's 95% interval for paired shares.
    accuracy_change_low: float | None
    #: Its upper end.
    accuracy_change_high: float | None


class Preprocessing(TypedDict):
    """What a timm model's own evaluation does to an image."""

    #: The size of the model's input.
    size: list[int]
    #: The filter that resizes the image.
    interpolation: str
    #: The share of the side that the centre crop keeps.
    crop: float
    #: Its top-1 accuracy on your labelled images.
    accuracy: NotRequired[float]


class ModelResult(TypedDict):
    """One pipeline in one cell, against the reference of its family."""

    #: The model's name.
    name: str
    #: The cell that the model ran in.
    ran_in: str
    #: Where the images came from: `data` or `corpus`.
    source: str
    #: The reference's cell.
    against: str
    #: The reference's case.
    against_case: str
    #: How the answers changed. It is null if the pipeline was not judged.
    agreement: Agreement | None
    #: Why it was not judged.
    reason: str | None
    #: Only for a timm model.
    preprocessing: NotRequired[Preprocessing]
