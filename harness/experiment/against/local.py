"""Hide the working tree's edits from the former selves of the local engine.

A container has only what is mounted into it, but a local process could open any path.
"""

from dataclasses import replace

from harness.engines.local.run import Prefix
from harness.experiment.against.copy import ProjectCopy
from harness.experiment.builder import BuildResult
from harness.packages.cache import Cache
from harness.shipped import PACKAGE


def hide_edits(built: BuildResult, copy: ProjectCopy, cache: Cache) -> BuildResult:
    runtime = built.runtime
    if not (built.cell.former and runtime and isinstance(runtime.target, Prefix)):
        return built
    # The cells and the probe may lie in the working tree, and git may not ignore them.
    needed = {cache.root.absolute(), cache.root.resolve(), PACKAGE, PACKAGE.resolve()}
    target = replace(runtime.target, replaced=copy.replacements(needed))
    return replace(built, runtime=replace(runtime, target=target))
