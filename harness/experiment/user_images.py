"""Check the images that the user named in the matrix. Only Docker can use them."""

from collections.abc import Callable, Collection
from functools import partial

from harness.engines.build.engine import Engine
from harness.engines.local.build import LocalEngine
from harness.engines.target import Target
from harness.errors import InputError
from harness.matrix.cells import Cell


def find_images(cells: Collection[Cell], engine: Engine) -> dict[Cell, Callable[[], Target]]:
    """Return how to start each cell that is an image. Raise at once if any image is missing."""
    if not any(cell.image or cell.base_image for cell in cells):
        return {}
    if isinstance(engine, LocalEngine):
        if any(cell.base_image for cell in cells):
            raise InputError(
                "`base_image` needs Docker: the local engine runs on this machine's own system.",
                "Use Docker, or remove that key.",
            )
        return {}
    from harness.engines.docker.build import DockerEngine
    from harness.engines.docker.user_image import find_pythons, first_working

    assert isinstance(engine, DockerEngine)
    find = partial(find_pythons, connection=engine.connection)
    for name in sorted({cell.base_image for cell in cells if cell.base_image}):
        find(name, None)
    return {c: partial(first_working, find(c.image, c.interpreter)) for c in cells if c.image}
