"""Settings: read from YAML or text, merged in layers, and validated strictly."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self, get_args

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dglwa.errors import InputError, unknown


def setting(default: Any, description: str, **bounds: Any) -> Any:
    """A field. Its description is what the configuration page shows."""
    return Field(default, description=description, **bounds)


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate, with one plain message for the first fault."""
        try:
            return cls.model_validate(
                {k: str(v) if isinstance(v, Path) else v for k, v in values.items()}
            )
        except ValidationError as error:
            fault = error.errors()[0]
            fields, key = cls.dotted_fields(), ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                raise unknown("setting", key, fields) from None
            key = max(
                (name for name in fields if f"{key}.".startswith(f"{name}.")), key=len, default=key
            )
            if fault["type"] == "literal_error":
                raise unknown(key, fault["input"], _words(fields[key].annotation)) from None
            reason = fault["msg"].removeprefix("Value error, ")
            raise InputError(f"Setting {key} = {fault['input']!r}: {reason}.") from None

    @classmethod
    def dotted_fields(cls) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for name, field in cls.model_fields.items():
            kind = field.annotation
            if isinstance(kind, type) and issubclass(kind, Settings):
                fields |= {f"{name}.{k}": v for k, v in kind.dotted_fields().items()}
            else:
                fields[name] = field
        return fields


def _words(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [word for part in get_args(annotation) for word in _words(part)]


def read_yaml(path: str | Path) -> dict[str, Any]:
    try:
        values = yaml.load(Path(path).read_bytes(), yaml.CSafeLoader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be read as YAML: {error}") from None
    if not isinstance(values or {}, dict):
        raise InputError(f"{path} must hold lines of the form `setting: value`.")
    return values or {}


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key. `a.b: 1` means `a: {b: 1}`."""
    merged: dict[str, Any] = {}
    for key, value in (item for layer in layers for item in layer.items()):
        key, _, rest = str(key).partition(".")
        value = {rest: value} if rest else value
        if isinstance(value, Mapping):
            value = merge(merged[key] if isinstance(merged.get(key), dict) else {}, value)
        merged[key] = value
    return merged


def dotted(values: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= (
            {f"{key}.{k}": v for k, v in dotted(value).items()}
            if isinstance(value, dict)
            else {key: value}
        )
    return flat


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`key=value` texts. Values stay text for validation to convert, so a label `007` survives."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes key=value, not {assignment!r}.")
        try:
            if "_options" in key:  # these go to a constructor unvalidated
                values[key] = yaml.safe_load(text)
            else:
                values[key] = (
                    yaml.load(text, yaml.BaseLoader)
                    if text[:1] in tuple("[{")
                    else None
                    if text == "null"
                    else text
                )
        except yaml.YAMLError as error:
            raise InputError(f"--set {assignment}: {error}") from None
    return merge(values)
