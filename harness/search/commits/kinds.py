"""Choose how the commits of a package are built."""

from harness.errors import InputError
from harness.packages.repository import Repository
from harness.search.commits.pillow import PillowSources
from harness.search.commits.sources import Sources
from harness.search.releases import PILLOWS
from harness.search.trials import Setup, TrialRunner

_KINDS: dict[str, type[Sources]] = dict.fromkeys(PILLOWS, PillowSources)


def sources_of(package: str, repository: Repository, trials: TrialRunner, like: Setup) -> Sources:
    if package not in _KINDS:
        raise InputError(f"The commits of {package} cannot be built.", "Search its releases.")
    return _KINDS[package](package, repository, trials, like)
