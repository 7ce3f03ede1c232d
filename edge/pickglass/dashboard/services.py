"""What the dashboard's screens work with."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, ParamSpec, TypeVar

from pickglass.dashboard.deployment import Deployment
from pickglass.dashboard.local_station import LocalStation
from pickglass.dashboard.monitor import StationMonitor
from pickglass.dashboard.picture_cache import PictureCache
from pickglass.dashboard.review import ReviewQueue
from pickglass.dashboard.teaching.data_sets import DataSets
from pickglass.history.recorder import HistoryWriter
from pickglass.mqtt.client import StationClient

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


class Services(NamedTuple):
    """`server.serving` starts and stops them."""

    folder: Path  # the dashboard's state
    monitor: StationMonitor
    history: HistoryWriter
    pictures: PictureCache
    reviews: ReviewQueue
    client: StationClient
    station_pool: ThreadPoolExecutor  # for whatever asks a station, so that a silent one holds up no page
    secret_key: bytes | None  # signs changes of model
    has_login: bool
    deployment: Deployment
    data_sets: DataSets
    local: LocalStation | None = None  # under `pickglass start`

    async def asking(
        self, work: Callable[Arguments, Answer], *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> Answer:
        """Runs work that may wait for a station, in `station_pool`."""
        return await asyncio.wrap_future(self.station_pool.submit(work, *arguments, **options))
