"""The error that bad input raises."""

import difflib
from collections.abc import Iterable, Mapping


class InputError(ValueError):
    """Something the user can mend. The command prints its message and exits with status 2.

    Examples
    --------
    >>> try:
    ...     dglwa.fit("demo", model="transee")
    ... except dglwa.InputError as error:
    ...     assert "Did you mean 'transe'" in str(error)
    """


def out_of_memory(error: BaseException) -> str | None:
    """A line for the user, if that is the error's cause. Torch tells only by a `RuntimeError`."""
    text = str(error).partition("\n")[0]
    if isinstance(error, MemoryError) or "out of memory" in text or "DefaultCPUAllocator" in text:
        return f"Out of memory. {text}".strip()
    return None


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


def choose[T](kind: str, name: str, options: Mapping[str, T]) -> T:
    if name not in options:
        raise unknown(kind, name, options)
    return options[name]
