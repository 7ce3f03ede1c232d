"""The options of every command that talks to a broker."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pickglass.mqtt.connection import BrokerSettings

_FILE = click.Path(dir_okay=False, path_type=Path)
# The field of BrokerSettings: its flag and click's settings for it.
_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "url": ("--broker", {"metavar": "URL", "default": "mqtt://127.0.0.1:1883", "help": "mqtts:// for TLS."}),
    "version": ("--mqtt-version", {"type": click.Choice(["5", "3.1.1"]), "default": "5"}),
    "username": ("--username", {"help": "The account at the broker."}),
    "password_file": ("--password-file", {"type": _FILE, "help": "A file that holds its password."}),
    "ca_file": ("--ca-file", {"type": _FILE, "help": "The authority that signed the broker's certificate."}),
    "cert_file": ("--cert-file", {"type": _FILE, "help": "A client certificate."}),
    "key_file": ("--cert-key-file", {"type": _FILE, "help": "The key of the client certificate."}),
    "allow_cleartext": ("--allow-cleartext", {"is_flag": True, "help": "Send the password without TLS."}),
}


def broker_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --broker and its companions, and passes them on as one `broker: BrokerSettings`."""

    @functools.wraps(command)
    def with_broker(**arguments: Any) -> None:
        settings = BrokerSettings(**{field: arguments.pop(f"broker_{field}") for field in _OPTIONS})
        command(broker=settings, **arguments)

    for field, (flag, settings) in reversed(_OPTIONS.items()):
        variable = "PICKGLASS_" + flag.removeprefix("--").replace("-", "_").upper()
        click.option(flag, f"broker_{field}", envvar=variable, show_default=True, **settings)(with_broker)
    return with_broker


def broker_was_named() -> bool:
    """Whether --broker was given, by the flag or the environment."""
    return click.get_current_context().get_parameter_source("broker_url") != click.core.ParameterSource.DEFAULT
