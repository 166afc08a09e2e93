"""A new run overwrites no file of the user's."""

import pytest

from harness.commands.finish import check_free
from harness.errors import InputError


@pytest.mark.parametrize("name", ["summary.json", "report.html", "matrix.lock", "plan.json"])
def test_a_folder_with_a_file_that_a_run_writes_is_refused(tmp_path, name):
    (tmp_path / "notes.txt").write_text("mine")
    check_free(tmp_path)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="already holds"):
        check_free(tmp_path)
