"""Say which loader of a training command was taken, and how often the command was started."""

import os

from harness.probe.protocol.loaders import LoaderOrigin, SeenLoader, place_of

MOST_OTHERS = 4


def origin_sentences(origin: LoaderOrigin, starts: int) -> list[str]:
    """Return the sentences that `tune` and `audit` print for a command."""
    assert origin["taken"]
    sentences = [f"Took the loader that is made at {_describe(origin['taken'], origin)}."]
    if others := origin["others"][:MOST_OTHERS]:
        choices = (f"--loader {seen['number']} for {_describe(seen, origin)}" for seen in others)
        sentences.append(f"To take another, give {', or '.join(choices)}.")
    else:
        sentences.append("To take another, give the line that makes it: --loader FILE:LINE.")
    times = {1: "once", 2: "twice"}.get(starts, f"{starts} times")
    ranks = f", with {origin['ranks']} ranks" if origin["ranks"] > 1 else ""
    sentences.append(f"The command was started {times}{ranks}.")
    return sentences


def _describe(seen: SeenLoader, origin: LoaderOrigin) -> str:
    place = place_of(seen["stack"], os.getcwd())
    # If a function of another file makes it, the script's own line says more.
    own = [call for call in seen["stack"] if call["own"]]
    in_script = [call for call in own if call["file"] == origin["entry"]]
    if in_script and in_script[0] != own[0]:
        place += f", called from {place_of(in_script, os.getcwd())}"
    size = "" if seen["samples"] is None else f", {seen['samples']:,} samples"
    return f"{place} ({seen['dataset']}{size})"
