"""Give stored images to a model, and keep its probabilities."""

from __future__ import annotations

import inspect
import json
import os
import zlib
from typing import Any, Callable, NamedTuple, TypedDict

from ..catalog.libraries import require
from ..catalog.recipes import MEAN, STD
from ..loaders.source import import_file
from ..outputs.stages import Outputs
from ..protocol.cases import Inspected
from ..protocol.failures import Failure
from ..protocol.outputs import ArrayInfo
from ..scripts.folder import WorkingFolder
from ..timing.workload import Workload
from .script import extend_path

BATCH = 16
_INPUT_KEYS = (
    "input_size",
    "fixed_input_size",
    "interpolation",
    "crop_pct",
    "crop_mode",
    "mean",
    "std",
)


class ModelParams(TypedDict, total=False):
    # The folder with a compressed file for each of the images, named by its hash.
    store: str
    images: list[ArrayInfo]
    # The names of the data's class folders, in ImageFolder's order.
    classes: list[str]
    # A folder of the images' files, for the model's own preprocessing.
    originals: str
    # The user's own model. Without these, the case's folder has a timm model's files.
    path: str
    name: str
    links: dict[str, str]
    python_path: list[str]


class Model(NamedTuple):
    call: Callable[[Any], Any]
    mean: list[float] = MEAN
    std: list[float] = STD
    # The name of each output, where it is known.
    names: tuple[str, ...] = ()
    # timm's settings for the model's own preprocessing.
    preprocessing: dict[str, Any] | None = None


def make(params: ModelParams, folder: str) -> Workload:
    return Predictions(_own(params, folder) if "path" in params else _timm(folder), params)


def _timm(folder: str) -> Model:
    with open(os.path.join(folder, "config.json"), encoding="utf-8") as file:
        config = json.load(file)
    if "architecture" not in config:
        raise Failure("it is not a timm model; load any other in a file of yours, as FILE:NAME")
    stated = config.get("pretrained_cfg", config)
    model = require("timm").create_model(
        config["architecture"],
        # The size of the input decides the shape of some weights.
        pretrained_cfg_overlay={key: stated[key] for key in _INPUT_KEYS if key in stated},
        checkpoint_path=os.path.join(folder, "model.safetensors"),
        **{"num_classes": config["num_classes"], **config.get("model_args", {})},
    )
    names = config.get("label_names")
    if not names and config["num_classes"] == 1000:
        names = require("timm.data").ImageNetInfo().label_names()
    own = require("timm.data").resolve_data_config(model.pretrained_cfg)
    return Model(model.eval(), own["mean"], own["std"], tuple(names or ()), own)


def _own(params: ModelParams, folder: str) -> Model:
    working = WorkingFolder(folder, os.path.basename(params["path"]), params.get("links", {}))
    extend_path(params.get("python_path", ()))
    torch = require("torch")
    torch.manual_seed(0)
    found: Any = getattr(import_file(working.script)[0], params["name"], None)
    if not callable(found):
        raise Failure(f"the file has no model or function named {params['name']}")
    if not isinstance(found, torch.nn.Module) and _takes_nothing(found):
        found = found()
    if not callable(found):
        raise Failure(f"{params['name']}() returned {type(found).__name__}, which is not a model")
    return Model(found.eval() if hasattr(found, "eval") else found)


def _takes_nothing(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    return True


class Predictions(Workload):
    def __init__(self, model: Model, params: ModelParams) -> None:
        self._model, self._params = model, params
        self._torch, self._numpy = require("torch"), require("numpy")

    def inspect(self, outputs: Outputs) -> Inspected:
        """Keep a row of probabilities for each image, and what is known about the model."""
        images = self._params["images"]
        rows: list[Any] = [None] * len(images)
        for shape in {tuple(image["shape"]) for image in images}:
            places = [n for n, image in enumerate(images) if tuple(image["shape"]) == shape]
            for start in range(0, len(places), BATCH):
                batch = places[start : start + BATCH]
                for place, row in zip(batch, self._of_results([images[n] for n in batch])):
                    rows[place] = row
        outputs.add_value("probabilities", self._numpy.stack(rows))
        indices = class_indices(self._params["classes"], self._model.names, len(rows[0]))
        outputs.add_value("classes", self._numpy.array(indices, "i8"))
        facts: dict[str, Any] = {
            "named": bool(indices) and set(self._params["classes"]) <= set(self._model.names)
        }
        if own := self._model.preprocessing:
            facts["preprocessing"] = {
                "size": list(own["input_size"][1:]),
                "interpolation": own["interpolation"],
                "crop": own["crop_pct"],
            }
            if "originals" in self._params:
                outputs.add_value("own", self._of_files(self._params["originals"], own))
        outputs.stage("facts")["text"] = json.dumps(facts)
        return {}

    def _of_results(self, images: list[ArrayInfo]) -> Any:
        levels = self._numpy.stack([self._at_own_size(self._read(image)) for image in images])
        inputs = ((levels / 255 - self._model.mean) / self._model.std).transpose(0, 3, 1, 2)
        return self._probabilities(self._torch.from_numpy(inputs.astype("f4", order="C")))

    def _at_own_size(self, levels: Any) -> Any:
        """Resize a pipeline's result to the size that the model wants, with the model's filter."""
        own = self._model.preprocessing
        if not own or levels.shape[:2] == tuple(own["input_size"][1:]):
            return levels
        _, height, width = own["input_size"]
        resample = require("timm.data.transforms").str_to_pil_interp(own["interpolation"])
        planes = map(require("PIL.Image").fromarray, levels.astype("f4").transpose(2, 0, 1))
        resized = [self._numpy.asarray(plane.resize((width, height), resample)) for plane in planes]
        return self._numpy.dstack(resized).clip(0, 255)

    def _of_files(self, folder: str, own: dict[str, Any]) -> Any:
        """Return the probabilities for each file, after the model's own preprocessing."""
        transform, images = require("timm.data").create_transform(**own), require("PIL.Image")
        paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
        rows = []
        for start in range(0, len(paths), BATCH):
            batch = (images.open(path).convert("RGB") for path in paths[start : start + BATCH])
            rows.append(self._probabilities(self._torch.stack(list(map(transform, batch)))))
        return self._numpy.concatenate(rows)

    def _probabilities(self, images: Any) -> Any:
        torch = self._torch
        with torch.no_grad():
            result = self._model.call(images)
        scores = torch.as_tensor(getattr(result, "logits", result)).float()
        if scores.dim() != 2 or len(scores) != len(images) or scores.shape[1] < 2:
            shape = tuple(scores.shape)
            raise Failure(f"it gave the shape {shape} for {len(images)} images, not class scores")
        if not scores.isfinite().all():
            raise Failure("it gave scores that are not finite")
        are_probabilities = scores.min() >= 0 and (scores.sum(1) - 1).abs().max() < 1e-3
        return (scores if are_probabilities else scores.softmax(1)).numpy()

    def _read(self, image: ArrayInfo) -> Any:
        with open(os.path.join(self._params["store"], image["sha256"]), "rb") as file:
            data = zlib.decompress(file.read())
        return self._numpy.frombuffer(data, image["kept_as"]).reshape(image["shape"])


def class_indices(folders: list[str], names: tuple[str, ...], outputs: int) -> list[int]:
    """Return the model's output for each class folder, or nothing if they cannot be matched."""
    if set(folders) <= set(names):
        return [names.index(folder) for folder in folders]
    are_numbers = all(folder.isdecimal() and int(folder) < outputs for folder in folders)
    # The user's own model has no names. It has learnt ImageFolder's order, where 10 precedes 2.
    if len(folders) == outputs and not (names and are_numbers):
        return list(range(outputs))
    return [int(folder) for folder in folders] if are_numbers else []
