"""Format the report of `doctor` for the terminal: what is loaded, then each problem."""

from collections.abc import Iterator

from rich.text import Text

from harness import words
from harness.analysis.document.types import LoadedLibraries
from harness.commands.doctor.findings import DoctorReport
from harness.report.terminal import paragraph

_DETAIL_LINES = 6


def render(report: DoctorReport) -> Iterator[Text]:
    place = (report.executable or "Python", report.image)
    yield Text(words.printable(" in ".join(filter(None, place))), "bold")
    for name, value in (*_proof(report.loaded), *report.variables.items()):
        yield Text(words.printable(f"  {name:<16} {value}"))
    if report.image:
        yield Text(f"  {'/dev/shm':<16} not checked: run doctor inside your container for that")
    for problem in report.problems:
        yield Text()
        yield Text(problem.kind, "bold red")
        yield from paragraph(problem.message, "  ")
        for line in (problem.details or "").strip().splitlines()[-_DETAIL_LINES:]:
            yield Text(words.printable(f"    | {line}"), "dim")
        advice, *commands = problem.cure.split("\n")
        yield from paragraph(f"Fix: {advice}", "  ")
        # A command stays on one line, so that it can be copied.
        yield from (Text(words.printable(f"    {command}"), "cyan") for command in commands)
    for note in report.notes:
        yield Text()
        yield from paragraph(f"Note: {note.message}")
    yield Text()
    number = len(report.problems)
    yield Text(f"{words.count(number, 'problem') if number else 'No problems'} found.", "bold")


def _proof(loaded: LoadedLibraries) -> Iterator[tuple[str, str]]:
    def part(key: str, template: str) -> str:
        return template.format(loaded[key]) if loaded[key] not in (None, "none") else ""

    if loaded["python"]:
        yield "Python", loaded["python"]
    if loaded["pillow"]:
        yield "PIL", part("distribution", "{} ") + loaded["pillow"] + part("simd", ", with {}")
        yield "libjpeg loaded", (loaded["jpeg"] or "unknown") + part("jpeg_file", ", from {}")
        yield "libjpeg headers", loaded["jpeg_headers"] or "unknown"
        yield "a known JPEG", loaded["decode_error"] or "decodes"
    if loaded["torch"]:
        libraries = part("openmp", ", OpenMP {}") + part("blas", ", BLAS {}")
        libraries += part("cuda_libraries", ", CUDA libraries {}")
        yield "torch", f"{loaded['torch_build']}{libraries}"
    if loaded["torchvision"]:
        yield "torchvision", loaded["torchvision"] + part("torchvision_jpeg", ", with {}")
    if loaded["numpy"]:
        yield "NumPy", loaded["numpy"]
