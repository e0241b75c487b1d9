"""Declares an option once, for the function, the estimators and the command alike."""

from dataclasses import field
from typing import Any


def option(default: Any, help: str, *, choices: tuple[str, ...] = ()) -> Any:
    return field(default=default, metadata={"help": help, "choices": choices})
