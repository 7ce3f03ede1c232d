"""Triggering a station from Python."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from pickglass.errors import PickglassError
from pickglass.mqtt import topics
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.messages import (
    MAX_PUSHED_BYTES,
    PUSHED_TOO_MUCH,
    Context,
    Result,
    Transaction,
    TriggerRequest,
    TriggerResponse,
)

if TYPE_CHECKING:
    from pickglass.io.pictures import Image

Picture: TypeAlias = "str | os.PathLike[str] | bytes | Image"  # a file's path, its bytes, or a grey or BGR array

_LONGEST_NAME = 256


class RemoteStation:
    """`with RemoteStation("line-1") as station: station.trigger("part.png", context={"lot": "A7"})`. Thread-safe."""

    def __init__(self, name: str, broker: str = "mqtt://127.0.0.1:1883", timeout: float = 30, **login: Any) -> None:
        """`login` takes the other keys of a station file's [mqtt] table. `timeout` is in seconds."""
        login |= {key: Path(value) for key, value in login.items() if key.endswith("_file") and value}
        self._name = topics.checked_name(name)
        self._client = StationClient(BrokerSettings(url=broker, **login), timeout)

    def __enter__(self) -> Self:
        """Connects, or raises PickglassError."""
        self._client.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.close()

    def trigger(
        self,
        *pictures: Picture,
        context: Context | None = None,
        views: int | None = None,
        transaction: Transaction = None,
    ) -> Result:
        """One inspection, of these views if the station's camera is of kind "push". Raises PickglassError."""
        request = trigger_request(pictures, context or {}, views, transaction, self._client.timeout)
        return self._client.call(self._name, "trigger", request, TriggerResponse).result


def trigger_request(
    pictures: Sequence[Picture], context: Context, views: int | None, transaction: Transaction, timeout: float
) -> TriggerRequest:
    """`timeout` is the seconds for which the answer will be awaited."""
    files = [_file_of(picture) for picture in pictures]
    if sum(map(len, files)) > MAX_PUSHED_BYTES:
        raise PickglassError(*PUSHED_TOO_MUCH)
    name = Path(pictures[0]).name if pictures and isinstance(pictures[0], str | os.PathLike) else None
    return TriggerRequest(
        transaction=transaction,
        context=context,
        views=views,
        timeout_ms=1000 * timeout,
        picture=files or None,
        picture_name=name and name.encode(errors="replace").decode()[:_LONGEST_NAME],
    )


def _file_of(picture: Picture) -> bytes:
    if isinstance(picture, bytes):
        return picture
    if isinstance(picture, str | os.PathLike):
        from pickglass.io.files import read_capped

        return read_capped(Path(picture), MAX_PUSHED_BYTES, str(picture), "check the path")
    from pickglass.io.pictures import png_bytes

    shape, dtype = getattr(picture, "shape", ()), getattr(picture, "dtype", type(picture).__name__)
    if dtype != "uint8" or not all(shape) or len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise PickglassError(f"the picture is {dtype} of shape {shape}", "give a path, or a grey or BGR array of uint8")
    return png_bytes(picture)
