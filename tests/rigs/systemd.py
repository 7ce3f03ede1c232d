"""A new Debian machine with systemd as its PID 1. It shares the host's network, and is gone afterwards."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.rigs.broker import wait_until
from tests.rigs.debian import SOURCE, bootstrap, layered, run


class Machine:
    def __init__(self, init):
        self.init = init

    def run(self, *command, **options):
        enter = "nsenter", "--target", self.init, "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--root", "--wd"
        return run(*enter, "env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", *command, **options)

    def path(self, inside):
        return Path(f"/proc/{self.init}/root{inside}")

    def unit(self, name):
        """A property of the station's unit."""
        return self.run("systemctl", "show", "pickglass", "--value", "--property", name).stdout.strip()

    def log(self):
        return self.run("journalctl", "--unit=pickglass", "--output=cat", "--no-pager").stdout


@contextmanager
def booted(suite, place, binds):
    """The checkout is at /opt/source."""
    command = layered(bootstrap(suite, ("systemd", "dbus", "python3")), place, {"/opt/source": SOURCE} | binds)
    cgroups = run("findmnt", "--noheadings", "--types=cgroup2", "--output=TARGET").stdout.split()[0]
    cgroup = tempfile.mkdtemp(prefix="pickglass-rig-", dir=cgroups)
    Path(cgroup).chmod(0o755)
    log = place.with_suffix(".log")
    with log.open("w") as output:
        boot = [*command, "sh", Path(__file__).with_name("boot.sh"), place, cgroup]
        process = subprocess.Popen(boot, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield _once_up(process, log)
    finally:
        process.kill()  # and with it, the kernel ends every process of the machine
        process.wait()
        wait_until(lambda: "populated 0" in Path(cgroup, "cgroup.events").read_text(), "the machine to end")
        for folder, _, _ in os.walk(cgroup, topdown=False):
            Path(folder).rmdir()


def _once_up(process, log):
    def init():
        assert process.poll() is None, log.read_text()
        children = run("pgrep", "--parent", process.pid, "--exact", "systemd", check=False).stdout.split()
        return children and int(children[0])

    machine = Machine(wait_until(init, "systemd to start"))
    state = "systemctl", "is-system-running"
    wait_until(lambda: machine.run(*state, check=False).stdout.strip() in ("running", "degraded"), "it to boot")
    return machine
