# usage, in a mount namespace of its own: layer.sh ROOT PLACE [INSIDE=OUTSIDE]... -- COMMAND...
set -eu
root=$1 place=$2
shift 2
mount -t tmpfs -o mode=755 scratch "$place"
mkdir "$place/upper" "$place/work"
mount -t overlay -o "lowerdir=$root,upperdir=$place/upper,workdir=$place/work" layered "$place"
while [ "$1" != -- ]; do
    mkdir -p "$place${1%%=*}"
    mount --bind -o ro "${1#*=}" "$place${1%%=*}"
    shift
done
shift

mount -t proc proc "$place/proc"
mount --bind -o ro "$place/proc/sys" "$place/proc/sys"
mount -t sysfs -o ro sysfs "$place/sys"
mount -t tmpfs -o mode=755 run "$place/run"
mount -t tmpfs -o mode=755 dev "$place/dev"
for device in null zero full random urandom tty; do cp -a "/dev/$device" "$place/dev/"; done
mkdir "$place/dev/pts" "$place/dev/shm"
mount -t devpts -o newinstance,ptmxmode=666 devpts "$place/dev/pts"
ln -s pts/ptmx "$place/dev/ptmx"
ln -s /proc/self/fd "$place/dev/fd"
exec "$@"
