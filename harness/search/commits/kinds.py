"""Choose how the commits of a package are built."""

from harness.environment.names import PILLOWS
from harness.packages.git.repository import Repository
from harness.search.commits.libjpeg import LibjpegSources
from harness.search.commits.pillow import PillowSources
from harness.search.commits.python import PythonSources
from harness.search.commits.sources import Sources
from harness.search.trials import Setup, TrialRunner

_KINDS: dict[str, type[Sources]] = {
    **dict.fromkeys(PILLOWS, PillowSources),
    "libjpeg-turbo": LibjpegSources,
}


def sources_of(
    package: str, repository: Repository, trials: TrialRunner, like: Setup, first: str = ""
) -> Sources:
    return _KINDS.get(package, PythonSources)(package, repository, trials, like, first)
