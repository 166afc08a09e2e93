"""Read the `suites` key: which suites run, and their options."""

from harness.matrix.nodes import Node
from harness.suites import BUILT_IN_SUITES, DEFAULT_SUITES, SuiteOptions
from harness.suites.options import one_of


def read_suites(node: Node | None) -> dict[str, SuiteOptions]:
    if node is None or node.is_null:
        return dict(DEFAULT_SUITES)
    suites = {}
    for item in node.items():
        if item.is_mapping:
            for name, options in item.mapping("suites", BUILT_IN_SUITES).items():
                suites[name] = _read_options(name, options)
        else:
            suites[item.parse("a suite", one_of("suites", "suite", [*BUILT_IN_SUITES]).parse)] = {}
    return suites


def _read_options(suite: str, node: Node) -> SuiteOptions:
    parsers = {option.name: option.parse for option in BUILT_IN_SUITES[suite].options}
    return {
        name: tuple(dict.fromkeys(item.parse(name, parsers[name]) for item in value.items()))
        for name, value in node.mapping(f"the options of {suite}", parsers).items()
    }
