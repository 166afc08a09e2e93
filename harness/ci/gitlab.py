"""Read the user's own GitLab pipeline, which our jobs become a part of."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from harness import words

PIPELINE = Path(".gitlab-ci.yml")
NOT_ON_SCHEDULES = '{if: $CI_PIPELINE_SOURCE == "schedule", when: never}'


@dataclass(frozen=True)
class Pipeline:
    keys: dict[str, object]

    @classmethod
    def read(cls) -> "Pipeline":
        with suppress(OSError, yaml.YAMLError):
            # This loader accepts GitLab's own tags, such as !reference. A header may come first.
            for keys in reversed(list(yaml.load_all(PIPELINE.read_bytes(), yaml.BaseLoader))):
                return cls(keys if isinstance(keys, dict) else {})
        return cls({})

    @property
    def stage(self) -> str:
        """Choose a stage that the pipeline lists. GitLab refuses a job with any other."""
        listed = self.keys.get("stages")
        names = listed if isinstance(listed, list) else []
        stages = [name for name in names if isinstance(name, str) and not name.startswith(".")]
        return stages[0] if stages and "test" not in stages else "test"

    def notes(self, pull_request: bool) -> Iterator[str]:
        """Warn of what a new kind of pipeline does to the user's own jobs."""
        jobs = {
            name: self._conditions(name)
            for name, job in self.keys.items()
            if isinstance(job, dict) and job.keys() & {"script", "trigger", "extends", "<<"}
            if not name.startswith((".", "imgmatrix-"))
        }
        workflow = str(self.keys.get("workflow", ""))
        if pull_request:
            if jobs and "merge_request" not in workflow + "".join(jobs.values()).lower():
                yield (
                    "warning: a merge request will get a pipeline with this job alone, and GitLab "
                    "judges it by that one. Let your own jobs run there too: see `workflow:rules`."
                )
            return
        if names := [name for name, conditions in jobs.items() if "schedule" not in conditions]:
            yield (
                f"warning: a schedule may also run your own {words.some(names, 20)}. Before you "
                f"add it, put this first in their `rules`:  - {NOT_ON_SCHEDULES}"
            )
        if "rules" in workflow and "schedule" not in workflow:
            yield "Check that your `workflow: rules` let a scheduled pipeline start."

    def _conditions(self, name: str, seen: tuple[str, ...] = ()) -> str:
        """Return the text that decides when a job runs, which it may have from a template."""
        job = self.keys.get(name)
        if not isinstance(job, dict) or name in seen:
            return ""
        job = {**job["<<"], **job} if isinstance(job.get("<<"), dict) else job
        if own := {key: job[key] for key in ("rules", "only", "except") if key in job}:
            return str(own)
        parents = job.get("extends", [])
        parents = parents if isinstance(parents, list) else [parents]
        return "".join(self._conditions(str(parent), (*seen, name)) for parent in parents)
