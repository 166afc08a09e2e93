"""Stored searches."""

import pytest

from harness.errors import InputError
from harness.packages.cache import Cache
from harness.packages.lock.parts import BASE
from harness.progress import Progress
from harness.search.store import open_search


def test_a_stored_search_is_kept_after_an_interruption_and_deleted_at_its_end(tmp_path):
    def opened():
        return open_search(Cache(tmp_path), {"bisect": "pillow"}, Progress())

    def interrupt():
        with opened() as search:
            search.lock.impossible[BASE] = "reason"
            search.save_lock()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt()
    with opened() as search:
        assert search.lock.impossible == {BASE: "reason"}
    with opened() as search:
        assert search.lock.impossible == {}

    with pytest.raises(KeyboardInterrupt):
        interrupt()
    (search.folder / "search.json").write_text('{"format": 1}')
    with opened() as search:
        assert search.lock.impossible == {}

    with pytest.raises(KeyboardInterrupt):
        interrupt()
    (search.folder / "search.json").write_text('{"format": 3}')
    with pytest.raises(InputError, match="newer imgmatrix"), opened():
        pass
    (search.folder / "search.json").write_text('{"form')
    with opened() as search:
        assert search.lock.impossible == {}
