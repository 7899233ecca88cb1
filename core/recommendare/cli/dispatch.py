"""Builds typer commands on demand, so that running one command imports and inspects only that command."""

import logging
import re
import sys
from collections import Counter, UserDict
from functools import partial
from importlib import import_module
from keyword import iskeyword
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from recommendare.cli.context import GlobalOptions
from recommendare.cli.options import complete_library
from recommendare.errors import InputError, OptionRequiredError
from recommendare.logs import log_to_stderr

logger = logging.getLogger(__name__)

_NEGATIVE_NUMBER = re.compile(r"-([.,]?\d.*|inf|infinity|nan)", re.IGNORECASE)


class RootGroup(TyperGroup):
    """The top-level command."""

    def invoke(self, ctx: Any) -> None:
        try:
            super().invoke(ctx)
            # Flush here, where typer handles a broken pipe without a message.
            sys.stdout.flush()
        except KeyboardInterrupt:
            # typer would exit without a message.
            raise typer.Abort from None


def build_root_group(app: typer.Typer, commands: dict[str, dict[str, str]]) -> RootGroup:
    """Return `app` as a command whose subcommands are `commands`, which has the form of `main.COMMANDS`."""
    group = typer.main.get_command(app)
    assert isinstance(group, RootGroup)
    _add_global_options(group)
    group.commands = _LazyCommandMap(commands)
    return group


class _LazyCommandMap(UserDict[str, Any]):
    """Resolves `delete-user` to `delete_user` in its module: a function, or a `Typer` of subcommands."""

    def __init__(self, commands: dict[str, dict[str, str]]) -> None:
        super().__init__()
        for heading, modules in commands.items():
            self.data |= {name: (heading, module) for name, module in modules.items()}

    def __getitem__(self, name: str) -> Any:
        heading, module = self.data[name]
        attribute = f"{name}_" if iskeyword(name) else name.replace("-", "_")
        definition = getattr(import_module(f"recommendare.cli.commands.{module}"), attribute)
        command: Any
        if isinstance(definition, typer.Typer):
            for subcommand in definition.registered_commands:
                subcommand.cls = _Command
            command = typer.main.get_group(definition)
        else:
            command = _build_command(definition)
        command.name, command.rich_help_panel = name, heading
        _add_global_options(command)
        return command


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # A leading space keeps a negative number from being parsed as an option.
        end = args.index("--") if "--" in args else len(args)
        args = [f" {arg}" if _NEGATIVE_NUMBER.fullmatch(arg) else arg for arg in args[:end]] + args[end:]
        # The parser would keep only the last value of a repeated single-value option.
        if not ctx.resilient_parsing:
            *_, occurrences = self.make_parser(ctx).parse_args(list(args))
            for option, count in Counter(occurrences).items():
                if count > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                    ctx.fail(f"{option.opts[0]} takes one value, but was given {count} times.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """If a reader needs an option that this command has, add its usage to the error."""
        logger.debug("Running `%s`", ctx.command_path)
        try:
            return super().invoke(ctx)
        except OptionRequiredError as error:
            for option in self.params:
                if option.name == error.field:
                    raise InputError(f"{error} Use {_format_usage(option, error)}.", error.field) from error
            raise


def _format_usage(option: Any, error: OptionRequiredError) -> str:
    flag = option.opts[0]
    if option.secondary_opts:
        return f"{flag} or {option.secondary_opts[0]}"
    # For the other options, the message already lists the choices.
    if error.field == "unrated":
        return " or ".join(f"{flag} {choice}" for choice in error.choices)
    return f"{flag} {option.metavar}"


def _build_command(function: Any) -> Any:
    app = typer.Typer(add_completion=False)
    app.command(cls=_Command)(function)
    return typer.main.get_command(app)


def _add_global_options(command: Any) -> None:
    command.params.extend(_build_command(_declare_global_options).params)
    for subcommand in getattr(command, "commands", {}).values():
        _add_global_options(subcommand)


def _store_global_option(ctx: typer.Context, param: typer.CallbackParam, value: str | bool | None) -> None:
    # An unset shell variable must not redirect a write to the default store or library.
    if value == "":
        raise typer.BadParameter("it cannot be empty.")
    if not value:
        return
    options = ctx.ensure_object(GlobalOptions)
    if param.name == "verbose" and not options.verbose:
        options.resources.enter_context(log_to_stderr())
    setattr(options, str(param.name), value)


_GlobalOption = partial(typer.Option, callback=_store_global_option, expose_value=False)


def _declare_global_options(
    mongodb: Annotated[str | None, _GlobalOption(metavar="URI", help="Use this MongoDB.")] = None,
    library: Annotated[
        str | None,
        _GlobalOption(
            metavar="NAME", help="Use this library, just this once.", autocompletion=complete_library
        ),
    ] = None,
    json: Annotated[bool, _GlobalOption("--json", help="Print only JSON.")] = False,
    verbose: Annotated[bool, _GlobalOption("--verbose", help="Log diagnostics to stderr.")] = False,
) -> None:
    """Never called: typer builds the options from this signature."""
