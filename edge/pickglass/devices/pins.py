"""Opening GPIO pins, so that whatever stands in the way is named with its remedy."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from pickglass.errors import PickglassError

Pin = Annotated[int, Meta(ge=0, le=53)]  # the GPIO (BCM) number, not the place on the header

DEVICES = Path("/dev")
HEADER_CHIPS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")  # the labels on a Pi 5, a Pi 4, and earlier ones
_OLDEST_EDGE_S = 86_400  # an older stamp is from another clock, as before Linux 5.7
_WITHOUT_PINS = "to try without pins, set GPIOZERO_PIN_FACTORY=mock"


@contextmanager
def claiming(pin: int, purpose: str) -> Iterator[None]:
    """Wraps the making of a gpiozero device."""
    import gpiozero

    cause = f"cannot use GPIO{pin} for {purpose}"
    try:
        # Left to itself, gpiozero guesses the chip's number, and falls back to libraries that do not work on a Pi 5.
        if gpiozero.Device.pin_factory is None and "GPIOZERO_PIN_FACTORY" not in os.environ:
            gpiozero.Device.pin_factory = _header_pins()
        yield
    except PickglassError as error:
        raise PickglassError(f"{cause}: {error.cause}", error.remedy) from error
    except gpiozero.BadPinFactory as error:
        raise PickglassError(f"{cause}: {error}", "correct or unset GPIOZERO_PIN_FACTORY") from error
    except gpiozero.GPIOPinInUse as error:
        raise PickglassError(f"{cause}: the station file names it twice", "give each signal its own pin") from error
    except Exception as error:  # each pin library raises types of its own
        raise PickglassError(
            f"{cause}: {error}", "check its GPIO number, that no other program holds it, and the group gpio"
        ) from error


def load_library_early() -> None:
    """Call it before other threads start, if lgpio would have to change the working folder under them."""
    if not os.access(".", os.W_OK) and any(DEVICES.glob("gpiochip*")):
        with suppress(PickglassError):  # claiming a pin reports it
            _lgpio()


def moment_of(factory: Any, ticks: float) -> float:
    """When an edge came, on the clock of time.monotonic(). `ticks` is the kernel's stamp; its callback may be late."""
    age = factory.ticks_diff(factory.ticks(), ticks)
    return time.monotonic() - (age if 0 < age < _OLDEST_EDGE_S else 0)


def _header_pins() -> Any:
    """gpiozero's pin factory for the chip of a Pi's header, whose number differs between kernels."""
    nodes = [node for node in sorted(DEVICES.glob("gpiochip*")) if not node.is_symlink()]
    allowed = [node for node in nodes if os.access(node, os.R_OK | os.W_OK)]
    if nodes and not allowed:
        raise PickglassError(f"this user may not open {nodes[0]}", "join the group gpio, and start again")
    for number in (int(node.name.removeprefix("gpiochip")) for node in allowed):
        if _label(number) in HEADER_CHIPS:
            from gpiozero.pins.lgpio import LGPIOFactory

            return LGPIOFactory(chip=number)
    raise PickglassError(
        "this computer does not have a Raspberry Pi's pins",
        f"remove the pins from the station file, and use [modbus] or MQTT; {_WITHOUT_PINS}",
    )


def _label(chip: int) -> str:
    lgpio = _lgpio()
    handle = lgpio.gpiochip_open(chip)
    try:
        return str(lgpio.gpio_get_chip_info(handle)[-1])
    finally:
        lgpio.gpiochip_close(handle)


def _lgpio() -> Any:
    """Importing it makes and opens a pipe in the working folder, which need not be writable."""
    try:
        with tempfile.TemporaryDirectory() as folder, chdir("." if os.access(".", os.W_OK) else folder):
            import lgpio
    except (ImportError, OSError) as error:
        raise PickglassError(
            f"lgpio does not load: {error}", f"run sudo apt-get install python3-lgpio; {_WITHOUT_PINS}"
        ) from error
    return lgpio
