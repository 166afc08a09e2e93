"""Set up the process of a loader that `tune` measures, before any of the user's code runs."""

from __future__ import annotations

import hashlib
import os
import sys
from typing import Any, Mapping, Sequence

from ..loaders.origins import is_own
from ..protocol.failures import Failure
from ..protocol.patching import Patched, PatchVariant, SourceFacts
from ..timing.seeds import when_imported
from . import arguments, flags
from .overlay import Overlay, use_variant

# The patch that this process runs, if any.
_overlays: list[Overlay] = []
# For FILE:NAME, the working folder, which is a copy of the folder of FILE.
_copies: list[str] = []


def before_start(params: Mapping[str, Any]) -> None:
    """Watch where loaders get their arguments, or apply the patch. Paths may be relative."""
    if "command" not in params:
        _copies.append(os.getcwd())
    if params.get("patched"):
        _overlays.append(_overlay(params["patched"]))
        _overlays[0].install()
        if params.get("is_built"):
            # A cell may have libturbojpeg for the recipes. Only the user's own copy may count.
            folder = os.path.dirname(os.path.abspath(params["patched"]["module"]))
            os.environ["FAST_IMAGES_TURBOJPEG"] = os.path.join(folder, "libturbojpeg.so.0")
        # Each Python of a command calls this function, and so do its spawned workers.
        if "command" in params:
            _overlays[0].replace_script()
        else:
            _overlays[0].pass_to_spawned()
    elif params.get("searched"):
        flags.watch()
        when_imported("torch.utils.data.dataloader", arguments.watch)


def _overlay(patch: Patched) -> Overlay:
    with open(patch["file"], "rb") as stream:
        old = stream.read()
    new = old[: patch["offset"]] + patch["text"].encode() + old[patch["offset"] :]
    if hashlib.sha256(new).hexdigest() != patch["sha256"]:
        raise Failure(f"{patch['file']} has changed while it was measured. Run tune again.")
    return Overlay(patch["file"], new, os.path.abspath(patch["module"]))


def choose_variant(variant: PatchVariant) -> Any:
    """Prove that the patched code has run, and return its fast_images. One start serves all."""
    overlay = _overlays[0]
    if not overlay.was_read:
        raise Failure("the patched file did not run.")
    if overlay.fast_images is None:
        raise Failure("another module hides the patch's fast_images.py.")
    use_variant(overlay.fast_images, variant)
    return overlay.fast_images


def _is_installed() -> bool:
    """Tell whether a fast_images has replaced PIL's `open`, even if it was wrapped since."""
    for name, module in list(sys.modules.items()):
        has_the_name = name.rpartition(".")[2].startswith("fast_images")
        if has_the_name and getattr(module, "_installed", False):
            return True
    return False


def describe_source(loaders: Sequence[Any], module: Any) -> SourceFacts:
    """Say where a patch would go. `module` is the script, or the file of FILE:NAME."""
    loader = max(loaders, key=lambda each: each.num_workers, default=None)
    made = arguments.made_at(loader) if loader is not None else None
    running = [vars(module), *(made.modules if made else ())]
    own = [names for names in running if names.get("__file__") and is_own(names["__file__"])]
    # A spawned worker does not import a package's __main__.py.
    own.sort(key=lambda names: os.path.basename(names["__file__"]) == "__main__.py")
    entry = own[0] if own else {}

    def shown(path: str) -> str:
        is_copy = bool(_copies) and path.startswith(_copies[0] + os.sep)
        return os.path.relpath(path, _copies[0]) if is_copy else path

    sources = {name: source.copy() for name, source in (made.arguments if made else {}).items()}
    for source in sources.values():
        if "file" in source:
            source["file"] = shown(source["file"])
    return {
        "entry": shown(os.path.abspath(entry["__file__"])) if entry else "",
        "is_script": entry.get("__spec__") is None,
        "package": entry.get("__package__") or "",
        "arguments": sources,
        "has_fast_images": _is_installed(),
        "may_open_jpegs": True,
    }
