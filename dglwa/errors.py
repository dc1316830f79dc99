"""The error that bad input raises."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """Something the user can mend. The command prints its message and exits with status 2."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """An error that offers the nearest valid names."""
    known = list(known)
    near = difflib.get_close_matches(str(name), known, n=3)
    near = near or difflib.get_close_matches(str(name).lower(), known, n=3)
    hint = ""
    if near:
        hint = f" Did you mean {' or '.join(map(repr, near))}?"
    elif len(known) <= 24:
        hint = f" Choose from: {', '.join(known)}."
    return InputError(f"Unknown {kind} {name!r}.{hint}")


def choose(kind: str, name: str, options: Mapping[str, T]) -> T:
    if name not in options:
        raise unknown(kind, name, options)
    return options[name]
