"""The JSON schema of matrix.yaml agrees with the parser."""

import json

import pytest
import yaml
from jsonschema import Draft7Validator
from support import ROOT

from harness.errors import InputError
from harness.matrix.load import load
from harness.matrix.schema import json_schema

PUBLISHED = json.loads((ROOT / "matrix.schema.json").read_text())
FILES = [ROOT / "matrix.yaml", *sorted(ROOT.glob("examples/*/matrix.yaml"))]


def problems(text):
    return [e.message for e in Draft7Validator(PUBLISHED).iter_errors(yaml.safe_load(text))]


def test_the_published_schema_is_valid_and_current():
    Draft7Validator.check_schema(PUBLISHED)
    current = json.loads(json.dumps(json_schema()))
    assert current == PUBLISHED, "Run: nox -s docs"


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT)))
def test_our_matrix_files_are_valid(path):
    assert problems(path.read_text()) == []


@pytest.mark.parametrize(
    "text",
    [
        "axes: {python: [3.10, '3.9'], torch: 2.6, pillow: 12}",
        "axes: {torch: [null], env: {a: {N: 1, B: true, C: null}, b: }}",
        "AXES: {Python: 3.11, jpeg-headers: bundled}",
        "x-old: &old {python: 3.9}\n.more: 1\ninclude: {<<: *old}",
        "include: [{env: {a: {N: 1}}}, {env: a}, {image: 'debian:12', python: /bin/python}]",
        "exclude: {python: 3.9}\nbaseline: {python: 3.11}",
        "packages: numpy\nthreshold: 0.05\ntolerance: '2'\nbase_image:",
        "suites: Shards",
        "suites: [shards, {transforms: {sizes: [500, 64 to 32], threads: '2', image: Random}}]",
        "suites: {multiscale: , shards: {readers: }}",
        "data: [a, 2024]",
        "data: {path: a, samples: '10', seed: 1}",
        "accept: {case: shards, reason: 17}",
    ],
)
def test_what_the_parser_accepts_is_valid(project, text):
    assert load(project.write("matrix.yaml", text)).cells
    assert problems(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "axis: {}",
        "axes: {pilow: 12}",
        "axes: {image: debian}",
        "axes: {env: {N: 1}}",
        "include: [{troch: 2.6}]",
        "baseline: {python: [3.11]}",
        "suites: [transform]",
        "suites: {transforms: {thread: 1}}",
        "suites: {multiscale: {batch_size: 0}}",
        "suites: {shards: {readers: [steam]}}",
        "data: {path: a, sample: 3}",
        "accept: [{case: shards, why: known}]",
    ],
)
def test_a_mistake_is_invalid_for_both(project, text):
    with pytest.raises(InputError):
        load(project.write("matrix.yaml", text))
    assert problems(text)
