"""Flags made from the fields of an options class, so that each option is declared once."""

import inspect
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import Field, fields
from typing import Annotated, Any, get_args

import typer

from gradfit.errors import OptionError


def with_flags[Command: Callable[..., None]](
    options: type, panel: str, but: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Give a command a flag for each field. The values arrive in its `**flags`, and `given` reads them."""

    def decorate(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = [_parameter(field, panel) for field in fields(options) if field.name not in but]
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        command.__annotations__.update({parameter.name: parameter.annotation for parameter in added})
        return command

    return decorate


def _types(field: Field[Any]) -> tuple[Any, ...]:
    return get_args(field.type) or (field.type,)


def _parameter(field: Field[Any], panel: str) -> inspect.Parameter:
    flag, types, choices = field.name.replace("_", "-"), _types(field), field.metadata["choices"]
    is_list = Sequence[str] in types or Sequence[float] in types
    kind = bool | None if bool in types else list[str] | None if Sequence[str] in types else str | None
    shape = "A,B,..." if is_list else "TEXT" if str in types else "N" if int in types else "X"
    usual = {True: "on", False: None}[field.default] if isinstance(field.default, bool) else field.default
    sentences = [field.metadata["help"], f"One of {', '.join(choices)}." if choices else ""]
    option = typer.Option(
        f"--{flag}/--no-{flag}" if bool in types and field.default is not False else f"--{flag}",
        help=" ".join(filter(None, [*sentences, "" if usual is None else f"Default: {usual}."])),
        metavar=None if bool in types else "NAME" if choices else shape,
        show_default=False,
        rich_help_panel=panel,
    )
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


def given(options: type, flags: dict[str, Any]) -> dict[str, Any]:
    """The flags of one class that were passed, as its fields take them. The class checks the values."""
    passed = [field for field in fields(options) if flags.get(field.name) is not None]
    return {field.name: _value(field, flags[field.name]) for field in passed}


def _value(field: Field[Any], text: Any) -> Any:
    types = _types(field)
    if Sequence[float] in types:
        try:
            return [float(part) for part in text.replace(",", " ").split()]
        except ValueError:
            raise OptionError(f"--{field.name} takes numbers with commas between them, not {text!r}.") from None
    for number in (int, float) if str not in types else ():
        with suppress(ValueError):
            if number in types:
                return number(text)
    return text
