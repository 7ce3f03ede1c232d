"""The context that is set once, such as the lot or the roll, and outlives a restart."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from pickglass.errors import PickglassError
from pickglass.files import write_whole
from pickglass.messages import MAX_CONTEXT_KEYS, Context, ContextRequest, ContextResponse

FILE_NAME = "context.json"


class _Stored(msgspec.Struct):
    format: Literal[1]
    context: Context


class StandingContext:
    """What was set by request, over the station file's [context]."""

    def __init__(self, state_dir: Path, defaults: Context) -> None:
        self._path, self._defaults = state_dir / FILE_NAME, defaults
        try:
            self._set = msgspec.json.decode(self._path.read_bytes(), type=_Stored).context
        except FileNotFoundError:
            self._set = {}
        except (OSError, msgspec.MsgspecError) as error:
            raise PickglassError(
                f"cannot read {self._path}: {error}", "delete it, and set the context again"
            ) from error
        self.keys = defaults | self._set  # replaced whole, so any thread may read it

    def serve(self, request: ContextRequest) -> Iterator[ContextResponse]:
        """On the link's thread, so that it holds for the very next trigger."""
        changed: Context = {
            key: value for key, value in (self._set | request.context).items() if value not in (None, "")
        }
        if len(self._defaults | changed) > MAX_CONTEXT_KEYS:
            raise PickglassError(f"the context would have over {MAX_CONTEXT_KEYS} keys", "remove some, with null")
        if changed != self._set:
            write_whole(self._path, msgspec.json.encode(_Stored(1, changed)))
            self._set, self.keys = changed, self._defaults | changed
        return iter([ContextResponse(transaction=request.transaction, ok=True, context=self.keys)])
