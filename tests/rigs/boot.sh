# usage, as the command of layer.sh: boot.sh PLACE CGROUP. Becomes the systemd of the root at PLACE.
set -eu
if [ $# = 2 ]; then
    echo 0 > "$2/cgroup.procs"
    exec unshare --cgroup --uts --ipc sh "$0" "$1"
fi
cd "$1"
mount -t cgroup2 cgroup2 sys/fs/cgroup
cp --remove-destination /etc/hosts /etc/resolv.conf etc/
# The kernel is the host's, so nothing here may set it up.
for unit in systemd-sysctl.service systemd-binfmt.service proc-sys-fs-binfmt_misc.automount \
    systemd-modules-load.service systemd-udevd.service systemd-udev-trigger.service systemd-pstore.service \
    systemd-firstboot.service systemd-remount-fs.service sys-kernel-config.mount sys-kernel-debug.mount \
    sys-kernel-tracing.mount sys-fs-fuse-connections.mount dev-hugepages.mount timers.target
do
    ln -sf /dev/null "etc/systemd/system/$unit"
done
mkdir .host
pivot_root . .host
umount --lazy /.host
mount --make-rshared /  # or credentials go missing
exec setpriv --bounding-set -sys_time,-sys_module,-sys_rawio,-net_admin \
    env -i container=other /lib/systemd/systemd --unit=basic.target
