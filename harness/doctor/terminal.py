"""A diagnosis as lines: the proof, then each problem with its cure."""

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from harness import words
from harness.report.terminal import paragraph

_DETAIL_LINES = 6


def render(diagnosis: dict[str, Any]) -> Iterator[Text]:
    place = (diagnosis["executable"] or "Python", diagnosis["image"])
    yield Text(words.printable(" in ".join(filter(None, place))), "bold")
    for name, value in (*_proof(diagnosis["loaded"]), *diagnosis["variables"].items()):
        yield Text(words.printable(f"  {name:<16} {value}"))
    for problem in diagnosis["problems"]:
        yield Text()
        yield Text(problem["kind"], "bold red")
        yield from paragraph(problem["message"], "  ")
        for line in (problem["details"] or "").strip().splitlines()[-_DETAIL_LINES:]:
            yield Text(words.printable(f"    | {line}"), "dim")
        advice, *commands = problem["cure"].split("\n")
        yield from paragraph(f"Cure: {advice}", "  ")
        # A command stays on one line, so that it can be copied.
        yield from (Text(words.printable(f"    {command}"), "cyan") for command in commands)
    for note in diagnosis["notes"]:
        yield Text()
        yield from paragraph(f"Note: {note['message']}")
    yield Text()
    number = len(diagnosis["problems"])
    yield Text(f"{words.count(number, 'problem') if number else 'No problems'} found.", "bold")


def _proof(loaded: dict[str, Any]) -> Iterator[tuple[str, str]]:
    def along(key: str, template: str) -> str:
        return template.format(loaded[key]) if loaded[key] not in (None, "none") else ""

    if loaded["python"]:
        yield "Python", loaded["python"]
    if loaded["pillow"]:
        yield "PIL", along("distribution", "{} ") + loaded["pillow"] + along("simd", ", with {}")
        yield "libjpeg loaded", (loaded["jpeg"] or "unknown") + along("jpeg_file", ", from {}")
        yield "libjpeg headers", loaded["jpeg_headers"] or "unknown"
        yield "a known JPEG", loaded["decode_error"] or "decodes"
    if loaded["torch"]:
        yield (
            "torch",
            loaded["torch_build"] + along("openmp", ", OpenMP {}") + along("blas", ", BLAS {}"),
        )
    if loaded["torchvision"]:
        yield "torchvision", loaded["torchvision"] + along("torchvision_jpeg", ", with {}")
    if loaded["numpy"]:
        yield "NumPy", loaded["numpy"]
