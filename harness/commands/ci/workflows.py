"""Render a nightly or a pull-request workflow for GitHub Actions or GitLab CI."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

# Beyond this many jobs, their downloads would push the history out of GitHub's 10 GB of caches.
MOST_CACHING_JOBS = 6
# GitLab's limit on `needs`, in which each parallel job counts.
MOST_NEEDS = 50


@dataclass(frozen=True)
class Workflow:
    """The values that a workflow is made from. Paths start at the root of the repository."""

    service: str
    matrix: str
    lock: str
    noxfile: str
    install: str
    shards: int
    schedule: str
    gate: Sequence[str]
    pre: bool
    # The GitLab stage of the jobs that measure.
    stage: str = "test"
    pull_request: bool = False
    upload_pixels: bool = False
    # The variable that imgmatrix's schedule has, if the user has GitLab schedules of their own.
    mark: str = ""

    def text(self) -> str:
        # GitHub's own expressions use Jinja's usual delimiters.
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("harness.commands.ci"),
            variable_start_string="<<",
            variable_end_string=">>",
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters["quoted"] = self._quoted
        name = f"{self.service}-pull-request" if self.pull_request else self.service
        return environment.get_template(f"{name}.yml.jinja").render(
            flow=self, caches=self.shards <= MOST_CACHING_JOBS, fits_needs=self.shards < MOST_NEEDS
        )

    def _quoted(self, text: str) -> str:
        """Quote text as a YAML string that the service does not expand."""
        if self.service == "github":
            text = text.replace("${{", "${{ '${{' }}")
        return json.dumps(text, ensure_ascii=False)
