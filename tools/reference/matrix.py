"""The page of the matrix file, from its schema and the records of its axes and suites."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from harness.matrix.axes import AXES
from harness.matrix.load import DATA_OPTIONS
from harness.matrix.schema import json_schema
from harness.suites import BUILT_IN_SUITES
from harness.suites.options import Option
from tools.reference.markdown import code_list, escaped, table

Schema = Mapping[str, Any]


def page() -> Iterator[str]:
    keys = _keys(json_schema())
    yield "# The matrix file"
    yield "Every key is optional. Paths are relative to the file. One value may stand for a list."
    yield _key_table(keys)
    yield "A top-level key that starts with `x-`, `.` or `_` is ignored, so it can hold anchors."

    yield "## Axes"
    rows = [(f"`{axis.name}`", axis.help, code_list(axis.examples)) for axis in AXES.values()]
    rows.append(("`packages`", _keys(keys["axes"])["packages"]["description"], ""))
    yield table(("axis", "meaning", "examples"), rows)

    yield "## An entry of `include`, `exclude` or `baseline`"
    yield "It gives one value for some of the axes, and may have these keys."
    entry = _keys(keys["include"])
    yield _key_table({key: schema for key, schema in entry.items() if key not in AXES})

    yield "## An entry of `accept`"
    yield _key_table(_keys(keys["accept"]))

    yield "## The keys of `data`"
    yield "`data` is one or more paths, or a mapping with those as `path` and with these options."
    yield _option_table(DATA_OPTIONS)

    yield "## Suites"
    yield "Each option takes one value or a list."
    for name, suite in BUILT_IN_SUITES.items():
        yield f"### {name}"
        if suite.by_default:
            yield f"{suite.help} It runs if the matrix has no `suites`."
        else:
            yield f"{suite.help} It runs only if `suites` names it."
        yield _option_table(suite.options)


def _keys(schema: Schema) -> dict[str, Schema]:
    """Return the keys of a mapping that the schema allows, alone or as one of its choices."""
    found = dict(schema.get("properties", {}))
    for choice in schema.get("anyOf", ()):
        found |= _keys(choice)
    return found


def _key_table(keys: Mapping[str, Schema]) -> str:
    rows = [(f"`{key}`", escaped(schema["description"])) for key, schema in keys.items()]
    return table(("key", "meaning"), rows)


def _option_table(options: Iterable[Option[object]]) -> str:
    rows = [(f"`{option.name}`", _values(option.schema), option.help) for option in options]
    return table(("option", "values", "meaning"), rows)


def _values(schema: Schema) -> str:
    if "enum" in schema:
        return code_list(schema["enum"])
    return f"{schema['minimum']:,} to {schema['maximum']:,}"
