"""The base of every group of settings: validated, frozen, and strict about names."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from dglwa.errors import InputError, unknown

S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)

    @classmethod
    def parse(cls: type[S], values: Mapping[str, Any]) -> S:
        """Validate, with one plain message for the first fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            fields, key = cls.dotted_fields(), ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                raise unknown("setting", key, fields) from None
            key = max((name for name in fields if f"{key}.".startswith(f"{name}.")), key=len, default=key)
            if fault["type"] == "literal_error":
                raise unknown(key, fault["input"], _words(fields[key].annotation)) from None
            reason = fault["msg"].removeprefix("Value error, ")
            raise InputError(f"Setting {key} = {fault['input']!r}: {reason}.") from None

    @classmethod
    def dotted_fields(cls) -> dict[str, Any]:
        fields = {}
        for name, field in cls.model_fields.items():
            if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
                fields |= {f"{name}.{k}": v for k, v in field.annotation.dotted_fields().items()}
            else:
                fields[name] = field
        return fields


def _words(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [word for part in get_args(annotation) for word in _words(part)]
