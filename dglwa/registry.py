"""Components by name. Defining a subclass registers it, so a new one is one file."""

import importlib
import pkgutil
from typing import Any

from dglwa.errors import InputError, unknown
from dglwa.progress import log


class Unregistered(InputError):
    """No class has that name."""


class Registry[T]:
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.classes: dict[str, type[T]] = {}

    def add(self, component: type[T], name: str | None = None) -> None:
        """Under `name`, or else its own in lower case. A private class is left out."""
        component.registered_name = name = name or component.__name__.lower()  # type: ignore[attr-defined]
        if name.startswith("_"):
            return
        if name in self.classes and is_built_in(self.classes[name]):
            log.warning(
                "%s.%s now stands for the %s %r, in place of the built-in one.",
                component.__module__,
                component.__qualname__,
                self.kind,
                name,
            )
        self.classes[name] = component

    def select(self, component: type[T]) -> str:
        """The name of a class, which from now on stands for that class and no namesake."""
        name: str | None = vars(component).get("registered_name")
        if name is None:
            raise InputError(
                f"{component.__name__} does not derive from dglwa's {self.kind} class."
            )
        self.classes[name] = component
        return name

    def __getitem__(self, name: str) -> type[T]:
        if name not in self.classes:
            hint = "One of your own must be imported first, or named with --plugin."
            raise Unregistered(f"{unknown(self.kind, name, self.classes)} {hint}")
        return self.classes[name]

    def build(self, name: str, *args: Any, **options: Any) -> T:
        try:
            return self[name](*args, **options)
        except TypeError as error:
            if "argument" not in str(error):
                raise
            raise InputError(
                f"The {self.kind} {name} cannot take the options {options}: {error}."
            ) from None


def is_built_in(component: type) -> bool:
    return component.__module__.startswith("dglwa.")


def import_all(package: str) -> None:
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
