"""Runs a module of the tests where there is a real camera: libcamera's virtual one, or the kernel's vivid."""

import lzma
import shutil
import sys
from pathlib import Path

from tests.rigs.debian import SOURCE, bootstrap, cached, layered, run, site

# Debian 13, whose backports have a libcamera with the virtual camera.
PACKAGES = "python3-libcamera/trixie-backports", "libcamera-ipa", "python3-numpy", "python3-pil", "python3-prctl"
PACKAGES += "v4l-utils", "kmod", "busybox-static"
# Pinned, since the bench replaces one of its private methods.
PICAMERA2 = "picamera2==0.3.38", "simplejpeg", "videodev2", "piexif"
ENVIRONMENT = "PATH=/usr/sbin:/usr/bin", "PYTHONPATH=/opt/source:/opt/source/edge:/opt/site:/opt/pidng"
INIT = """#!/busybox sh
for module in /modules/[0-9]*.ko; do /busybox insmod $module; done
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,cache=loose,ro root /root
/busybox mount -t proc proc /root/proc
/busybox mount -t sysfs sysfs /root/sys
/busybox mount -t devtmpfs dev /root/dev
/busybox mount -t tmpfs tmp /root/tmp
/busybox mount --bind /modules /root/mnt
/busybox chroot /root /usr/bin/env "$@"
echo "exit status $?"
/busybox poweroff -f
"""


def with_libcamera(place, module):
    command = _layered(place, {"/opt/pidng": pidng()})
    return run(*command, "chroot", place, "env", "-i", *ENVIRONMENT, "python3", "-m", module).stdout


def with_vivid(place, module):
    """In an emulated PC, since the host's kernel need not have the driver. /mnt/vivid.ko is there to be loaded."""
    boot = guest(bootstrap("trixie", ("linux-image-amd64",), "amd64"), bootstrap("trixie", PACKAGES), INIT)
    machine = "qemu-system-x86_64", "-accel", "tcg", "-cpu", "max,-avx2", "-m", "1024", "-nic", "none", "-nographic"
    start = "-no-reboot", "-kernel", boot / "vmlinuz", "-initrd", boot / "initrd"
    line = f"console=ttyS0 quiet no_timer_check panic=-1 -- {' '.join(ENVIRONMENT)} python3 -m {module}"
    share = f"local,path={place},mount_tag=root,security_model=none,readonly=on,multidevs=remap"
    console = run(*_layered(place, {}), *machine, *start, "-append", line, "-virtfs", share, errors="replace").stdout
    assert "exit status 0" in console, console
    return console


def _layered(place, binds):
    libraries = site("3.13", "x86_64", "--no-deps", "opencv-python-headless", "msgspec", *PICAMERA2)
    return layered(bootstrap("trixie", PACKAGES), place, {"/opt/source": SOURCE, "/opt/site": libraries} | binds)


@cached
def pidng(folder):
    """picamera2 imports it. It has no wheel, and its compiled part is not needed."""
    run(sys.executable, "-m", "pip", "download", "--no-deps", "--dest", folder, "pidng==4.0.9")
    run("tar", "--extract", "--no-same-owner", "--file", next(folder.glob("*.tar.gz")), "--directory", folder)
    next(folder.glob("*/src/pidng")).rename(folder / "pidng")


@cached
def guest(folder, kernel, root, init):
    (modules,) = (kernel / "usr/lib/modules").iterdir()
    shutil.copy(kernel / "boot" / f"vmlinuz-{modules.name}", folder / "vmlinuz")
    base, disk = kernel / "usr", folder / "disk"
    run("/sbin/depmod", "--basedir", base, modules.name)
    query = "/sbin/modprobe", "--dirname", base, "--set-version", modules.name, "--all", "--show-depends"
    lines = run(*query, "9p", "9pnet_virtio", "vivid").stdout.splitlines()
    (disk / "modules").mkdir(parents=True)
    for number, path in enumerate(dict.fromkeys(line.split()[1] for line in lines if line.startswith("insmod"))):
        name = "vivid.ko" if Path(path).name.startswith("vivid") else f"{number:02}.ko"
        (disk / "modules" / name).write_bytes(lzma.decompress(Path(path).read_bytes()))
    (disk / "root").mkdir()
    shutil.copy(root / "usr/bin/busybox", disk)
    (disk / "init").write_text(init)
    (disk / "init").chmod(0o755)
    run("sh", "-c", "find . | ./busybox cpio -o -H newc > ../initrd", cwd=disk)
