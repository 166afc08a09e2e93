"""Read the user's own GitLab pipeline, and refuse to start their jobs or to replace them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from harness import words
from harness.commands.ci.gitlab_rules import Start, flattened, may_run
from harness.errors import InputError

PIPELINE = Path(".gitlab-ci.yml")
# The variable that tells imgmatrix's schedule from the user's own.
MARK = "IMGMATRIX_SCHEDULE"

_NOT_ON_SCHEDULES = """\
    - if: $CI_PIPELINE_SOURCE == "schedule"
      when: never"""
_NOT_ON_OUR_SCHEDULE = f"""\
    - if: ${MARK}
      when: never"""
_IN_MERGE_REQUESTS = """\
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS && $CI_PIPELINE_SOURCE == "push"
      when: never
    - when: always"""
_OR_ALLOW = "If you have checked your pipeline yourself, add --trust-pipeline."
_NO_JOBS = (
    *("default", "include", "stages", "variables", "workflow", "spec"),
    *("image", "services", "cache", "before_script", "after_script"),
)
_OF_MERGE_REQUESTS = ("CI_MERGE_REQUEST_ID", "CI_MERGE_REQUEST_IID")
_SCHEDULE = Start(
    {"CI_PIPELINE_SOURCE": "schedule", **dict.fromkeys(("CI_COMMIT_TAG", *_OF_MERGE_REQUESTS))},
    ("schedules", "branches"),
)
_MERGE_REQUEST = Start(
    {"CI_PIPELINE_SOURCE": "merge_request_event", "CI_COMMIT_TAG": None, "CI_COMMIT_BRANCH": None},
    ("merge_requests",),
)

Keys = dict[str, object]


@dataclass(frozen=True)
class _Reference:
    """GitLab's `!reference`: the keys that lead to a value elsewhere."""

    keys: tuple[str, ...]


class _Loader(yaml.SafeLoader):
    pass


_Loader.add_constructor(
    "!reference", lambda _, node: _Reference(tuple(item.value for item in node.value))
)


@dataclass
class GitLabPipeline:
    keys: Keys = field(default_factory=dict)
    # The files whose jobs are not known, such as those of another project.
    unread: list[str] = field(default_factory=list)

    @classmethod
    def read(cls) -> "GitLabPipeline":
        pipeline = cls()
        if PIPELINE.exists():
            pipeline._add(PIPELINE, ())
        return pipeline

    @property
    def stage(self) -> str:
        """Choose a stage that the pipeline lists. GitLab refuses a job with any other."""
        names = flattened(self.keys.get("stages"))
        stages = [name for name in names if isinstance(name, str) and not name.startswith(".")]
        return stages[0] if stages and "test" not in stages else "test"

    @property
    def needs_mark(self) -> bool:
        """Tell whether the user's jobs know imgmatrix's schedule by its variable."""
        return MARK in str(self._jobs())

    def check_schedule(self) -> None:
        """Raise unless a schedule would start imgmatrix's jobs, and no others."""
        self._check_read("may start on imgmatrix's schedule")
        jobs = {name: job for name, job in self._jobs().items() if self._runs_on_schedule(job)}
        if jobs:
            has_own = any("schedule" in _conditions(job).lower() for job in jobs.values())
            rule = _NOT_ON_OUR_SCHEDULE if has_own or self.needs_mark else _NOT_ON_SCHEDULES
            step = f"Put this first in the `rules` of each:\n{rule}\n"
            if any("rules" not in job for job in jobs.values()):
                step += (
                    "A job that has no `rules` also needs a last rule, `- when: on_success`. "
                    "With `only` or `except`, add `schedules` to `except` instead.\n"
                )
            raise InputError(
                f"imgmatrix's schedule would also start your own {words.some(list(jobs), 20)}.",
                step + _OR_ALLOW,
            )
        if not may_run(self._job("workflow"), _SCHEDULE):
            raise InputError(
                "Your `workflow: rules` let no scheduled pipeline start.",
                'Put this first in them:\n    - if: $CI_PIPELINE_SOURCE == "schedule"',
            )

    def check_merge_requests(self) -> None:
        """Raise if imgmatrix's job would run alone in a merge request, or not at all."""
        workflow, jobs = self._job("workflow"), self._jobs().values()
        if not may_run(workflow, _MERGE_REQUEST):
            cause = "Your `workflow: rules` let no merge request pipeline start."
        else:
            # Without any `rules`, GitLab runs a job only for branches and tags.
            usual: Keys = {} if "rules" in workflow else {"only": ["branches", "tags"]}
            if any(may_run(usual | job, _MERGE_REQUEST) for job in jobs):
                return
            self._check_read("may be missing from merge request pipelines")
            if not jobs:
                return
            cause = (
                "A merge request would get a pipeline with imgmatrix's job alone, "
                "and could be merged although your own jobs fail."
            )
        raise InputError(
            cause,
            f"Add this to {PIPELINE}, and let the `rules` of your tests allow merge requests:\n"
            f"{_IN_MERGE_REQUESTS}\n{_OR_ALLOW}",
        )

    def _check_read(self, risk: str) -> None:
        if self.unread:
            raise InputError(
                f"imgmatrix cannot read {words.some(self.unread)}, whose jobs {risk}.",
                f"This rule keeps a job out of every schedule:\n{_NOT_ON_SCHEDULES}\n{_OR_ALLOW}",
            )

    def _runs_on_schedule(self, job: Keys) -> bool:
        variables = {**_SCHEDULE.variables, MARK: "1"}
        if "schedule" in (conditions := _conditions(job)):
            # Such a job knows its own schedule by a variable, which ours does not set.
            defined = f"{self.keys.get('variables')} {self.keys.get('workflow')}"
            defined += str(job.get("variables"))
            for name in re.findall(r"\$(?!CI_|GITLAB_)(\w+)", conditions):
                if name not in defined:
                    variables.setdefault(name, None)
        return may_run(job, replace(_SCHEDULE, variables=variables))

    def _jobs(self) -> dict[str, Keys]:
        names = (name for name in self.keys if not name.startswith((".", "imgmatrix-")))
        return {name: job for name in names if name not in _NO_JOBS and (job := self._job(name))}

    def _job(self, name: str, seen: tuple[str, ...] = ()) -> Keys:
        """Return a job with what it inherits."""
        own = self.keys.get(name)
        if not isinstance(own, dict) or name in seen:
            return {}
        job: Keys = {}
        for parent in flattened(own.get("extends", [])):
            job |= self._job(str(parent), (*seen, name))
        job |= own
        if job.get("rules") is not None:
            job["rules"] = self._rules(job["rules"], (*seen, name))
        return {key: value for key, value in job.items() if value is not None}

    def _rules(self, rules: object, seen: tuple[str, ...]) -> list[object]:
        """Return the rules, with each `!reference` to the rules of another job replaced."""
        found: list[object] = []
        for rule in flattened(rules):
            if isinstance(rule, _Reference) and rule.keys[1:] == ("rules",):
                found.append(self._job(rule.keys[0], seen).get("rules", rule))
            else:
                found.append(rule)
        return found

    def _add(self, path: Path, parents: tuple[Path, ...]) -> None:
        """Merge a file in, after the files that it includes."""
        try:
            documents = list(yaml.load_all(path.read_bytes(), _Loader))
        except (OSError, yaml.YAMLError):
            self.unread.append(str(path))
            return
        keys = documents[-1] if documents else None  # A header may come first.
        if not isinstance(keys, dict) or path in parents:
            return
        for entry in flattened(keys.get("include") or []):
            for included in self._included(entry):
                self._add(included, (*parents, path))
        for name, value in keys.items():
            earlier = self.keys.get(str(name))
            if isinstance(earlier, dict) and isinstance(value, dict):
                value = earlier | value
            self.keys[str(name)] = value

    def _included(self, entry: object) -> list[Path]:
        """Return the files of this repository that an entry of `include` names."""
        if isinstance(entry, dict):
            name = str(next(iter(entry.values()), ""))
            pattern = str(entry.get("local", ""))
        else:
            name = pattern = str(entry)
        pattern = pattern.lstrip("/")
        is_local = pattern and "://" not in pattern
        # To GitLab, `**.yml` also matches in the folders below.
        paths = sorted(Path().glob(re.sub(r"\*\*(?!/)", "**/*", pattern))) if is_local else []
        # The user may include imgmatrix's own file before it is written.
        if not paths and not Path(pattern).name.startswith("imgmatrix"):
            self.unread.append(name)
        return paths


def _conditions(job: Mapping[str, object]) -> str:
    return str([job.get(key) for key in ("rules", "only")])
