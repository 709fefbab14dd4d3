"""Let a command take whole groups of options, and print its help in sections.

The parameter ``options: Annotated[Options, offer("reading run", without="groups")]`` becomes the
flags that `_flags.py` lists for those groups.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import fields
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args, get_type_hints

from typer import Option
from typer.core import TyperCommand, TyperGroup

from taxokern._messages import listed
from taxokern.cli._flags import GROUPS, Debug
from taxokern.workflows._internal import Options, flag_of

_CLASSES = get_type_hints(Options)


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` as typer needs it: with one parameter per flag, and with --debug."""
    own = {n: p.replace(kind=p.KEYWORD_ONLY) for n, p in signature(command).parameters.items()}
    _, (groups, left_out) = get_args(own.pop("options").annotation)
    offered = {g: [f for f in fields(_CLASSES[g]) if f.name not in left_out] for g in groups}
    parameters = list(own.values())
    for group in groups:
        section, flags = GROUPS[group]
        for field in offered[group]:
            flag = flag_of(field.name)
            settings: dict[str, Any] = {"rich_help_panel": section} | flags[flag]
            option = Option(flag, **settings)
            annotation = Annotated[field.type, option]  # type: ignore[name-defined]
            parameters.append(_parameter(field.name, annotation, field.default))

    @wraps(command)
    def run(debug: bool, **values: Any) -> None:  # `main` acts on --debug
        given = {g: _CLASSES[g](**{f.name: values.pop(f.name) for f in offered[g]}) for g in groups}
        command(options=Options(**given), **values)

    run.__signature__ = Signature([*parameters, _parameter("debug", Debug, False)])  # type: ignore[attr-defined]
    return run


def _parameter(name: str, annotation: Any, default: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


class Command(TyperCommand):
    """A command that loses no repeated option, and whose help lists its options by section."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The parser keeps only an option's last value, so a copy that takes lists looks first.
        listing = copy(self)
        listing.params = [copy(parameter) for parameter in self.params]
        single = [parameter for parameter in listing.params if _takes_one_value(parameter)]
        for parameter in single:
            parameter.multiple = True
        given = listing.make_parser(ctx).parse_args(list(args))[0]
        for parameter in single:
            if len(values := dict.fromkeys(given.get(parameter.name, ()))) > 1:
                flag = " / ".join(parameter.opts)
                ctx.fail(f"{flag} takes one value, but was given {listed(values)}. Keep one.")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = []
        for parameter in self.get_params(ctx):
            name, text = parameter.get_help_record(ctx) or ("", "")
            if parameter.param_type_name == "argument":
                rows.append(("Arguments", str(parameter.metavar), text))
            else:
                rows.append((getattr(parameter, "rich_help_panel", None) or "Options", name, text))
        _write_sections(formatter, rows)


def _takes_one_value(parameter: Any) -> bool:
    return parameter.param_type_name == "option" and not (parameter.is_flag or parameter.multiple)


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
