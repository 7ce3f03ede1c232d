"""The `pickglass` command: arguments and printing only."""

import errno
import io
import logging
import os
import signal
import sys
from importlib import import_module

import click
from click.exceptions import NoArgsIsHelpError

from pickglass.errors import PickglassError

# name: (module in this folder, summary). The module is imported only when its command runs.
COMMANDS = {
    "demo": ("demo", "Run a broker, the dashboard and a simulated station for each task."),
    "start": ("start", "Run a broker, a station and the dashboard on this machine."),
    "train": ("offline.train", "Teach a model from labelled pictures."),
    "tune": ("offline.tune", "Change a model's sensitivity or pass rule, without training."),
    "evaluate": ("offline.evaluate", "Measure a model on labelled pictures."),
    "inspect": ("offline.inspect", "Judge pictures with a model."),
    "run": ("local.run", "Run a station."),
    "status": ("remote.status", "List a broker's stations."),
    "keygen": ("remote.updates", "Make a key pair for signing updates."),
    "deploy": ("remote.updates", "Send a model to stations."),
    "rollback": ("remote.updates", "Return stations to their previous model."),
    "use": ("remote.updates", "Switch stations to a model that they hold."),
    "promote": ("remote.updates", "Make a shadow model the live one."),
    "drop": ("remote.updates", "Stop a shadow model."),
    "models": ("remote.updates", "List the models that stations hold, and how a shadow model differs."),
    "dashboard": ("dashboard", "Watch stations in a browser."),
    "calibrate": ("local.calibrate", "Set the focus and exposure, and measure a camera's profile."),
    "doctor": ("local.doctor", "Check a station, and say how to mend it."),
    "trigger": ("remote.trigger", "Ask a station for one inspection."),
    "capture": ("local.capture", "Gather labelled pictures from a station's camera."),
    "teach": ("remote.teach", "Teach a running station a new article from its first metres."),
    "acknowledge": ("remote.acknowledge", "Release the stops that hold a machine."),
    "amend": ("amend", "Dismiss or rename a defect of a roll."),
    "report": ("report", "Print a roll, specimen, lot or shift."),
    "bench": ("offline.bench", "Time a model on this machine."),
}
# What each extra brings, by the name that is imported.
EXTRAS = {
    "sklearn": "train",
    "scipy": "train",
    "threadpoolctl": "train",
    "matplotlib": "train",
    "jinja2": "train",
    "tqdm": "train",
    "openpyxl": "train",
    "aiohttp": "dashboard",
    "prometheus_client": "dashboard",
    "amqtt": "demo",
    "gpiozero": "gpio",
    "pymodbus": "modbus",
}


class LazyGroup(click.Group):
    """Imports a command's module only when it runs, which keeps start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"{__name__}.{COMMANDS[cmd_name][0]}"), cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pickglass")
def pickglass() -> None:
    """Camera inspection for a production line: pilling grades, fabric defects and parts."""


def main() -> None:
    """Runs the command, and turns each error that the user can mend into one line and an exit status."""
    # The matrices here are small: BLAS threads only spin, and make sums depend on the number of cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does: a name may have letters that it lacks
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("pickglass").setLevel(logging.INFO)
    try:
        sys.exit(pickglass(prog_name="pickglass", standalone_mode=False))
    except NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        cause = " ".join(error.format_message().split()).removesuffix(".")
        command = error.ctx.command_path if error.ctx else "pickglass"
        click.echo(f"Error: {cause}{' See' if cause.endswith(('?', '?)')) else '; see'} `{command} --help`", err=True)
        sys.exit(error.exit_code)
    except click.Abort:
        click.echo("Interrupted.", err=True)
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            sys.exit(f"Error: {error}; check the path and its permissions")
        sys.stdout = None  # or Python tries again to flush it, and complains again
        sys.exit(f"Error: cannot write the output: {error.strerror}; make room, or send it to another disk")
    except PickglassError as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        extra = EXTRAS.get((error.name or "").partition(".")[0])
        if extra is None:
            raise
        sys.exit(f'Error: {error.name} is not installed; in the Pickglass source folder, run pip install ".[{extra}]"')
