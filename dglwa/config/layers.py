"""Gathers the settings that a user gives `fit`, in their layers, as plain values."""

from pathlib import Path
from typing import Any

from torch import nn

from dglwa.config.settings import Config
from dglwa.errors import InputError
from dglwa.nn.encoders.base import ENCODERS
from dglwa.nn.losses.base import LOSSES
from dglwa.nn.scorers.base import SCORERS
from dglwa.nn.weighting.base import WEIGHTINGS
from dglwa.prediction.pipeline import SOURCES
from dglwa.registry import Registry
from dglwa.settings import merge, read_yaml

_REGISTRIES: dict[str, Registry[Any]] = {
    "model": SCORERS,
    "loss": LOSSES,
    "weighting": WEIGHTINGS,
    "encoder": ENCODERS,
}


def gather_settings(
    implied: dict[str, Any], config: Any, keywords: dict[str, Any]
) -> tuple[dict[str, Any], nn.Module | None]:
    """Later layers win, and classes become their names. Also gives an encoder that is a module."""
    if isinstance(config, str | Path):
        config = read_yaml(config)
    elif isinstance(config, Config):
        config = config.model_dump(exclude_unset=True)
    settings, encoder = merge(implied, config or {}, keywords), None
    if isinstance(settings.get("encoder"), nn.Module):
        encoder = settings["encoder"]
        settings["encoder"] = type(encoder).__name__.lower()
    for key, registry in _REGISTRIES.items():
        if isinstance(settings.get(key), type):
            settings[key] = registry.select(settings[key])
        elif isinstance(settings.get(key), nn.Module):
            raise InputError(
                f"{key} takes a name or a class, which fit builds from the settings. To train an "
                "instance, write a loop with dglwa.sampling.EdgeLoader."
            )
    if isinstance(sources := settings.get("sources"), list | tuple):
        settings["sources"] = [SOURCES.select(s) if isinstance(s, type) else s for s in sources]
    return settings, encoder
