"""Requests that read the station's state: a range of results, a kept picture, and a held model."""

from collections.abc import Iterator

import msgspec
import numpy as np

from pickglass.errors import PickglassError
from pickglass.inspection.overlay import captioned
from pickglass.io.pictures import decode_picture
from pickglass.mqtt.messages import (
    MAX_PIECE_BYTES,
    MAX_RESULTS,
    ModelFileRequest,
    PictureRequest,
    PictureResponse,
    Result,
    ResultsRequest,
    ResultsResponse,
    Transaction,
)
from pickglass.station.inspection.snapshots import as_jpeg
from pickglass.station.link.delivery import shorter_results
from pickglass.station.models.store import ModelStore
from pickglass.station.storage.journal import Journal
from pickglass.station.storage.originals import OriginalsStore

PREVIEW_SIDE = 480  # px


def results(journal: Journal, request: ResultsRequest) -> Iterator[ResultsResponse]:
    """Serves `results`: a page of the journal, then ever shorter ones for a small packet limit."""
    last = journal.last if request.last is None else min(request.last, journal.last)
    rows = journal.payloads(request.first, last, MAX_RESULTS)
    found = [msgspec.json.decode(payload, type=Result) for _, payload in rows]

    def page(part: list[Result]) -> ResultsResponse:
        rest = part[-1].seq + 1 if part and part[-1].seq < last else None
        return ResultsResponse(transaction=request.transaction, ok=True, results=part, next=rest, oldest=journal.oldest)

    yield page(found)
    while len(found) > 1:
        found = found[: len(found) // 2]
        yield page(found)
    yield from (page([shorter]) for result in found for shorter in shorter_results(result))


def picture(
    journal: Journal, originals: OriginalsStore, model_store: ModelStore, request: PictureRequest
) -> Iterator[PictureResponse]:
    """Serves `picture`: a piece of a kept PNG file, or of a JPEG preview with its overlay."""
    result = journal.result(request.seq)
    if result is None:
        raise PickglassError(
            f"the journal holds no result {request.seq}", f"ask for one from {journal.oldest} to {journal.last}"
        )
    content = originals.read(result, request.view)
    if request.preview:
        image, live = decode_picture(content, f"the picture of result {result.seq}"), model_store.live
        if result.model == live.sha256:
            first = request.view - request.view % live.card.lamps
            rest = (view for view in range(first, min(first + live.card.lamps, result.views)) if view != request.view)
            others = [decode_picture(originals.read(result, view), f"view {view}") for view in rest]
            canvas = live.at_scale(result.mm_per_px if result.camera else None).overlay(image, result, others=others)
        else:  # another model's evidence would mislead
            canvas = captioned(np.dstack([image] * 3) if image.ndim == 2 else image, result)
        content = as_jpeg(canvas, PREVIEW_SIDE, MAX_PIECE_BYTES)
    yield from pieces(request.transaction, content, request.offset)


def model_file(model_store: ModelStore, request: ModelFileRequest) -> Iterator[PictureResponse]:
    """Serves `model`: a piece of a held model's file."""
    return pieces(request.transaction, model_store.content_of(request.model), request.offset)


def pieces(transaction: Transaction, content: bytes, offset: int) -> Iterator[PictureResponse]:
    """The piece of a file that begins at `offset`, then ever shorter ones."""
    length = MAX_PIECE_BYTES
    while length:
        data = content[offset : offset + length]
        yield PictureResponse(transaction=transaction, ok=True, size=len(content), offset=offset, data=data)
        length = len(data) // 2
