"""Opening GPIO pins, so that whatever stands in the way is named with its remedy."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from msgspec import Meta

from pickglass.errors import PickglassError

Pin = Annotated[int, Meta(ge=0, le=53)]  # the GPIO (BCM) number, not the place on the header


@contextmanager
def claiming(pin: int, purpose: str) -> Iterator[None]:
    """Wraps the making of a gpiozero device."""
    import gpiozero

    cause = f"cannot use GPIO{pin} for {purpose}"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gpiozero.PinFactoryFallback)
            yield
    except gpiozero.BadPinFactory as error:
        raise PickglassError(
            f"{cause}: no GPIO library works on this machine",
            "on a Pi, install python3-lgpio and join the group gpio; to try without pins, set "
            "GPIOZERO_PIN_FACTORY=mock",
        ) from error
    except gpiozero.GPIOPinInUse as error:
        raise PickglassError(f"{cause}: the station file names it twice", "give each signal its own pin") from error
    except Exception as error:  # each pin library raises types of its own
        raise PickglassError(
            f"{cause}: {error}", "check its GPIO number, that no other program holds it, and the group gpio"
        ) from error
