"""The page of commands and options, from their definitions for click."""

import inspect
from collections.abc import Iterable, Iterator

import click

from harness.cli.main import imgmatrix
from tools.reference.markdown import escaped, link, table


def page() -> Iterator[str]:
    top = click.Context(imgmatrix, info_name="imgmatrix")
    shared = [option for option in imgmatrix.params if option.name != "version"]
    shared_names = {option.name for option in shared}
    yield "# Commands"
    yield "`imgmatrix COMMAND --help` prints the same text, and `imgmatrix --version` the release."
    summaries = [
        (link(name), command.get_short_help_str(limit=200))
        for name, command in imgmatrix.commands.items()
    ]
    yield table(("command", "what it does"), summaries)
    yield "## Options of every command"
    yield "These may come before or after the command's name."
    yield _options(shared, top)
    for name, command in imgmatrix.commands.items():
        context = click.Context(command, top, info_name=name)
        yield f"## {name}"
        yield f"```text\nimgmatrix {name} {' '.join(command.collect_usage_pieces(context))}\n```"
        yield escaped(inspect.cleandoc(command.help or ""))
        own = [
            option
            for option in command.params
            if isinstance(option, click.Option) and option.name not in shared_names
        ]
        if own:
            yield _options(own, context)


def _options(options: Iterable[click.Parameter], context: click.Context) -> str:
    records = filter(None, (option.get_help_record(context) for option in options))
    rows = [(f"`{usage}`", escaped(text)) for usage, text in records]
    return table(("option", "what it does"), rows)
