"""Put any locked file into the cache: from its index, or from its checkout."""

from harness.matrix.sources import GIT
from harness.packages.files import File
from harness.packages.index_downloads import IndexDownloads
from harness.progress import Advance


class Downloads(IndexDownloads):
    def _download(self, file: File, advance: Advance) -> None:
        from harness.packages.git import checkouts
        from harness.packages.indexes import hub

        if file.source.startswith((checkouts.FOLDER, GIT)):
            checkouts.restore(file, self.cache)
        elif file.source == hub.HUB:
            hub.restore(file, self.cache)
        else:
            super()._download(file, advance)
