"""Put the report of `doctor` into blocks: what is loaded, then each problem."""

from collections.abc import Iterator

from harness import words
from harness.analysis.document.types import LoadedLibraries
from harness.commands.doctor.findings import DoctorReport, Problem
from harness.report.layout.blocks import (
    Block,
    Code,
    Column,
    Item,
    Items,
    Paragraph,
    Section,
    Table,
    Tone,
    answer,
    text_row,
)

_DETAIL_LINES = 6


def blocks(report: DoctorReport) -> list[Block]:
    place = " in ".join(filter(None, (report.executable or "Python", report.image)))
    facts = [*_proof(report.loaded), *report.variables.items()]
    if report.image:
        facts.append(("/dev/shm", "not checked: run doctor inside your container for that"))
    rows = [text_row(*fact) for fact in facts]
    loaded = Table([Column(""), Column("")], rows, one_line=True)
    found: list[Block] = [Section(place, [loaded]), *map(_problem, report.problems)]
    if report.notes:
        found.append(Items([Item("", f"Note: {note.message}") for note in report.notes]))
    problems = words.count(len(report.problems), "problem") if report.problems else "No problems"
    return [*found, answer(f"{problems} found.")]


def _problem(problem: Problem) -> Section:
    details = (problem.details or "").strip().splitlines()[-_DETAIL_LINES:]
    content: list[Block] = [
        Paragraph(problem.message),
        Code([f"  | {line}" for line in details], Tone.QUIET),
        Paragraph(f"Fix: {problem.fix.advice}"),
        Code([f"  {command}" for command in problem.fix.commands]),
    ]
    return Section(problem.kind, content, tone=Tone.FAILED)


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
