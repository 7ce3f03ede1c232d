"""The few calls of Aravis 0.8 that a station needs. They go by ctypes, since PyGObject has no wheel for a venv."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any, NamedTuple

from pickglass.errors import PickglassError

LIBRARY = "libaravis-0.8.so.0"
# From Aravis's headers.
_SUCCESS, _NO_PACKET_SOCKET, _NEVER_RESEND, _FIXED_SOCKET_BUFFER, _CHECK_RANGES = 0, 1, 0, 0, 1
_LONGEST_RETENTION_US = 2**32 - 1


class AravisError(Exception):
    """A call that the camera did not answer, or refused."""


class _GError(ctypes.Structure):
    _fields_ = (("domain", c_uint), ("code", c_int), ("message", c_char_p))


class Buffer(NamedTuple):
    """A frame that has come. Of an incomplete one nothing can be trusted, since its leader may be what was lost."""

    content: memoryview | None  # None: it is incomplete
    number: int = 0
    stamp: float = 0.0  # s, by the camera's clock
    size: tuple[int, int] = (0, 0)
    row_padding: int = 0  # bytes


@cache
def library() -> ctypes.CDLL:
    """Raises PickglassError if Aravis is not installed."""
    try:
        return ctypes.CDLL(LIBRARY)
    except OSError as error:
        raise PickglassError(
            f"a genicam camera needs Aravis 0.8: {error}", "run sudo apt-get install libaravis-0.8-0"
        ) from error


def call(name: str, returns: Any, *arguments: Any) -> Any:
    """Calls a C function. A pointer goes in and comes out as c_void_p, and text as str. `...` stands for a GError."""
    function, error = library()[name], POINTER(_GError)()
    function.restype = returns
    given = (byref(error) if each is ... else each.encode() if isinstance(each, str) else each for each in arguments)
    result = function(*given)
    if error:
        message = error.contents.message.decode(errors="replace")
        call("g_error_free", None, error)
        raise AravisError(message)
    if returns is c_char_p:
        return (result or b"").decode(errors="replace")
    return c_void_p(result) if returns is c_void_p else result


def camera_names() -> list[str]:
    """Of the cameras that answer a broadcast on this computer's networks, or are on its USB."""
    call("arv_update_device_list", None)
    return [call("arv_get_device_id", c_char_p, index) for index in range(call("arv_get_n_devices", c_uint))]


class Device:
    """A camera under this process's control. Its calls raise AravisError."""

    def __init__(self, name: str) -> None:
        """`name` is an address, or an id as `camera_names` gives it."""
        self._camera = call("arv_camera_new", c_void_p, name, ...)
        if not self._camera:
            raise AravisError("it does not answer")
        self._stream: c_void_p | None = None
        call("arv_camera_set_range_check_policy", None, self._camera, _CHECK_RANGES)
        self._is_gige = bool(call("arv_camera_is_gv_device", c_int, self._camera))

    def ask(self, name: str, returns: Any = None, *arguments: Any) -> Any:
        """Calls arv_camera_NAME. These know the names that each maker gives to the common features."""
        return call(f"arv_camera_{name}", returns, self._camera, *arguments, ...)

    def has(self, feature: str) -> bool:
        """Whether the camera has that feature, in its present mode."""
        return bool(self.ask("is_feature_available", c_int, feature))

    def get(self, feature: str) -> str:
        """A feature of any type, as text."""
        return str(call("arv_gc_feature_node_get_value_as_string", c_char_p, self._node(feature), ...))

    def set(self, feature: str, value: object) -> None:
        """Sets a feature of any type."""
        text = str(value).lower() if isinstance(value, bool) else str(value)
        call("arv_gc_feature_node_set_value_from_string", None, self._node(feature), text, ...)

    def greatest(self, feature: str) -> int:
        """The most that an integer feature can be."""
        least, most = c_int64(), c_int64()
        self.ask("get_integer_bounds", None, feature, byref(least), byref(most))
        return most.value

    def choices(self, feature: str) -> list[str]:
        """The values of an enumeration."""
        count = c_uint()
        names = self.ask("dup_available_enumerations_as_strings", POINTER(c_char_p), feature, byref(count))
        found = [name.decode(errors="replace") for name in names[: count.value]] if names else []
        call("g_free", None, names)
        return found

    def number(self, quantity: str) -> float:
        """The `exposure_time`, `gain` or `frame_rate`."""
        return float(self.ask(f"get_{quantity}", c_double))

    def set_number(self, quantity: str, value: float) -> None:
        """As `number`."""
        self.ask(f"set_{quantity}", None, c_double(value))

    def bounds(self, quantity: str) -> tuple[float, float]:
        """As `number`: the least and the most."""
        least, most = c_double(), c_double()
        self.ask(f"get_{quantity}_bounds", None, byref(least), byref(most))
        return least.value, most.value

    def offers(self, quantity: str) -> bool:
        """As `number`: whether the camera has it."""
        return bool(self.ask(f"is_{quantity}_available", c_int))

    def start(self, memory: int, least_buffers: int, may_pause: bool) -> None:
        """Starts the stream into buffers of about `memory` bytes. `may_pause`: also in the middle of a frame."""
        if self._is_gige:  # a packet socket needs root, so `doctor` would try another path than the service takes
            call("arv_camera_gv_set_stream_options", None, self._camera, _NO_PACKET_SOCKET)
        self._stream = self.ask("create_stream", c_void_p, None, None)
        payload = self.ask("get_payload", c_uint)
        if self._is_gige:
            self._configure({"socket-buffer": _FIXED_SOCKET_BUFFER, "socket-buffer-size": memory})
            if may_pause:  # so that only the next frame's start ends a frame that lacks packets
                self._configure({"frame-retention": _LONGEST_RETENTION_US, "packet-resend": _NEVER_RESEND})
        for _ in range(max(least_buffers, memory // max(payload, 1 << 16))):
            buffer = call("arv_buffer_new_allocate", c_void_p, c_size_t(payload))
            call("arv_stream_push_buffer", None, self._stream, buffer)
        self.ask("start_acquisition")

    @contextmanager
    def next_buffer(self, timeout: float) -> Iterator[Buffer | None]:
        """Lends the next frame, or None if none comes in so many seconds."""
        buffer = call("arv_stream_timeout_pop_buffer", c_void_p, self._stream, c_uint64(max(1, round(1e6 * timeout))))
        try:
            yield _contents(buffer) if buffer else None
        finally:
            if buffer:
                call("arv_stream_push_buffer", None, self._stream, buffer)

    def close(self) -> None:
        """Gives the camera back. That takes seconds if it has gone."""
        if self._stream:
            with suppress(AravisError):
                self.ask("stop_acquisition")
            call("g_object_unref", None, self._stream)
        call("g_object_unref", None, self._camera)

    def _node(self, feature: str) -> c_void_p:
        device = call("arv_camera_get_device", c_void_p, self._camera)
        if not (node := call("arv_device_get_feature", c_void_p, device, feature)):
            raise AravisError(f"it has no feature {feature}")
        return node

    def _configure(self, properties: dict[str, int]) -> None:
        for name, value in properties.items():
            call("g_object_set", None, self._stream, name, c_uint(value), None)


def _contents(buffer: c_void_p) -> Buffer:
    if call("arv_buffer_get_status", c_int, buffer) != _SUCCESS:
        return Buffer(None)
    length, padding, unused = c_size_t(), c_int(), c_int()
    address = call("arv_buffer_get_image_data", c_void_p, buffer, byref(length)).value
    if not address:
        return Buffer(None)
    call("arv_buffer_get_image_padding", None, buffer, byref(padding), byref(unused))
    return Buffer(
        memoryview((ctypes.c_ubyte * length.value).from_address(address)),
        call("arv_buffer_get_frame_id", c_uint64, buffer),
        call("arv_buffer_get_timestamp", c_uint64, buffer) / 1e9,
        (call("arv_buffer_get_image_width", c_int, buffer), call("arv_buffer_get_image_height", c_int, buffer)),
        padding.value,
    )
