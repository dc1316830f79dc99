"""Components by name. Defining a subclass registers it, so a new one is one file."""

import importlib
import pkgutil
from typing import Any, Generic, TypeVar

from dglwa.errors import InputError, unknown

T = TypeVar("T")


class Registry(Generic[T]):
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.classes: dict[str, type[T]] = {}

    def add(self, component: type[T]) -> None:
        if not component.__name__.startswith("_"):
            self.classes[component.__name__.lower()] = component

    def __getitem__(self, name: str) -> type[T]:
        if name not in self.classes:
            hint = "One of your own must be imported first, or named with --plugin."
            raise InputError(f"{unknown(self.kind, name, self.classes)} {hint}")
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


def import_all(package: str) -> None:
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
