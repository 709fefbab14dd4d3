"""Let a command take whole groups of options, and print its help in sections.

A parameter annotated with a group, such as ``reading: ReadingOptions``, becomes the flags that
`_flags.py` lists for it. ``Annotated[ReadingOptions, without("groups")]`` leaves one out.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args

from typer import Option
from typer.core import TyperCommand, TyperGroup

from taxokern.cli._flags import GROUPS, Debug
from taxokern.workflows import flag_of


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` as typer needs it: with one parameter per flag, and with --debug."""
    parameters, groups = [], {}
    for name, parameter in signature(command).parameters.items():
        group, *marks = get_args(parameter.annotation) or [parameter.annotation]
        if group not in GROUPS:
            parameters.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))
            continue
        section, flags = GROUPS[group]
        offered = [field for field in fields(group) if not any(field.name in m for m in marks)]
        groups[name] = group, [field.name for field in offered]
        for field in offered:
            flag = flag_of(field.name)
            annotation = Annotated[field.type, Option(flag, rich_help_panel=section, **flags[flag])]  # type: ignore[name-defined]
            parameters.append(_parameter(f"{name}_{field.name}", annotation, field.default))

    @wraps(command)
    def run(debug: bool, **values: Any) -> None:  # `main` acts on --debug
        for name, (group, names) in groups.items():
            values[name] = group(**{field: values.pop(f"{name}_{field}") for field in names})
        command(**values)

    run.__signature__ = Signature([*parameters, _parameter("debug", Debug, False)])  # type: ignore[attr-defined]
    return run


def _parameter(name: str, annotation: Any, default: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


class Command(TyperCommand):
    """A command whose help lists its options by section, in plain text."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = []
        for parameter in self.get_params(ctx):
            name, text = parameter.get_help_record(ctx) or ("", "")
            if parameter.param_type_name == "argument":
                rows.append(("Arguments", str(parameter.metavar), text))
            else:
                rows.append((getattr(parameter, "rich_help_panel", None) or "Options", name, text))
        _write_sections(formatter, rows)


class Commands(TyperGroup):
    """The top command, whose help lists the other commands by section."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        _write_sections(formatter, [(c.rich_help_panel, n, c.help) for n, c in commands.items()])


def _write_sections(formatter: Any, rows: Iterable[tuple[str, str, str]]) -> None:
    sections = defaultdict(list)
    for section, name, text in rows:
        sections[section].append((name, text))
    for section, entries in sections.items():
        with formatter.section(section):
            formatter.write_dl(entries)
