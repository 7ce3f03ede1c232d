"""Camera inspection for a production line: `pickglass.load("model.npz").inspect(image)`."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Resolved on first use, so that commands that need no picture never import numpy and OpenCV.
_HOMES = {
    "load": "tasks",
    "train": "tasks.api",
    "evaluate": "tasks.api",
    "Example": "training.data.arrays",
    "Progress": "training.parallel",
    "Model": "inspection.model",
    "Finding": "finding",
    "PickglassError": "errors",
    "RemoteStation": "mqtt.remote_station",
    "read_picture": "io.pictures",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pickglass' has no attribute {name!r}")
    return getattr(import_module(f"pickglass.{_HOMES[name]}"), name)
