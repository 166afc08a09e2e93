"""Find the cells that the user has made: existing environments, and images, which need Docker."""

from collections.abc import Callable, Collection
from functools import partial

from harness.engines.build.engine import Engine
from harness.engines.build.overlay import expected_of, install_overlay
from harness.engines.local.build import LocalEngine
from harness.engines.local.confined.start import has_mechanism
from harness.engines.local.existing import ExistingEnvironment, open_environment
from harness.engines.target import Target
from harness.environment.existing import require_program
from harness.errors import BuildError, InputError
from harness.matrix.cells import Cell, Existing
from harness.packages.lock.cell_files import CellFiles
from harness.platforms import cell_platform


class ExistingEnvironments:
    """Opens each environment once, however many cells use it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._opened: dict[str, ExistingEnvironment] = {}

    def target(
        self, existing: Existing, overlay: CellFiles | None
    ) -> tuple[Target, dict[str, str | None]]:
        """Return how to start it, and what its proof must find."""
        engine, place = self._engine, existing.place
        if place not in self._opened:
            program = require_program(place)
            self._opened[place] = open_environment(program, engine.cache, existing.of_command)
            if not existing.of_command and not has_mechanism():
                engine.progress.say(
                    f"This system cannot make files read-only, so in {existing.name} your code "
                    "can write to them, as it can from your shell."
                )
        opened = self._opened[place]
        if overlay is None:
            return opened, {} if opened.contents["has_pillow"] else {"pillow": None}
        if opened.contents["machine"] != cell_platform().machine:
            raise BuildError(f"a Pillow can be laid over it only on {cell_platform().title}")
        return opened.with_overlay(install_overlay(overlay, engine)), expected_of(overlay)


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
