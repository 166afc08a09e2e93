"""Cells that are an image of the user's, or stand on one. Only Docker can have either."""

from collections.abc import Collection

from harness.engines.build.engine import Engine
from harness.engines.local.engine import LocalEngine
from harness.engines.target import Target
from harness.errors import InputError
from harness.matrix.cells import Cell


def require(cells: Collection[Cell], engine: Engine) -> None:
    """An image that is missing is a mistake in the matrix, and is found before any download."""
    names = {name for cell in cells for name in (cell.image, cell.base_image) if name}
    if isinstance(engine, LocalEngine):
        if any(cell.base_image for cell in cells):
            raise InputError(
                "`base_image` needs Docker: the local engine runs on this machine's own system.",
                "Use Docker, or remove that key.",
            )
    elif names:
        from harness.engines.docker.engine import DockerEngine
        from harness.engines.docker.user_image import require_image

        assert isinstance(engine, DockerEngine)
        for name in sorted(names):
            require_image(engine, name)


def why_not(cell: Cell, engine: Engine) -> str | None:
    return "an image needs Docker" if cell.image and isinstance(engine, LocalEngine) else None


def start(cell: Cell, engine: Engine) -> Target:
    from harness.engines.docker.engine import DockerEngine
    from harness.engines.docker.user_image import as_cell

    assert isinstance(engine, DockerEngine)
    return as_cell(engine, cell.image, cell.interpreter)
