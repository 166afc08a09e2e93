"""Define the command `doctor`."""

import click

from harness.cli import options, output
from harness.cli.options import Shared, shared_options
from harness.errors import InputError


def _module(text: str) -> str:
    if not all(word.isidentifier() for word in text.split(".")):
        raise InputError(f"'{text}' is not the name of a module.", "Write it as in nvidia.dali.")
    return text


@click.command()
@shared_options
@click.option(
    "--python",
    metavar="PATH",
    help="Inspect this interpreter or virtual environment. The default is python on PATH.",
)
@click.option("--image", metavar="NAME", help="Inspect this Docker image. --python is inside it.")
@click.option(
    "--import",
    "imports",
    multiple=True,
    type=_module,
    metavar="MODULE",
    help="Also try importing this before Pillow. Repeatable.",
)
@click.option(
    "--timeout",
    type=options.duration,
    default="60s",
    show_default=True,
    metavar="TIME",
    help="Stop an import that takes longer than this.",
)
def doctor(
    shared: Shared, python: str | None, image: str | None, imports: tuple[str, ...], timeout: float
) -> int:
    """Inspect the environment that you train in. It installs and changes nothing there."""
    from harness.commands.doctor.diagnosis import diagnose
    from harness.commands.doctor.text import blocks

    report = diagnose(python, image, imports, timeout, output.progress())
    output.print_answer(report.as_json(), blocks(report), shared.json)
    return 1 if report.problems else 0
