#!/bin/sh
# Installs or upgrades a Pickglass station on Debian or Raspberry Pi OS, 12 or 13: sudo systemd/install.sh
# It is safe to run again: the station file, the models and the journal stay as they are.
set -eu
umask 022
PATH=/usr/sbin:/usr/bin:/sbin:/bin

here=$(dirname "$(readlink -f "$0")")
venv=/opt/pickglass
station_file=/etc/pickglass/station.toml
python=/usr/bin/python3

fail() {
    echo "Error: $1; $2" >&2
    exit 1
}

has_camera() {
    grep -qs "^[^#]*kind *= *[\"']$1[\"']" $station_file
}

[ "$(id -u)" = 0 ] || fail "installing needs root" "run it with sudo"
command -v apt-get > /dev/null || fail "this system has no apt" "see docs/install.md for installing by hand"
case $(dpkg --print-architecture) in
    amd64 | arm64) ;;
    *) fail "this system is not 64-bit" "install the 64-bit Raspberry Pi OS or Debian" ;;
esac

[ -L $venv ] || [ ! -e $venv ] || fail "$venv is in the way" "move that folder elsewhere"

echo "Installing system packages"
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
packages="python3-venv python3-dev gcc libc6-dev passwd"
# Raspberry Pi OS has these, built against its own libcamera and numpy. pip's copies would not match.
for package in python3-picamera2 python3-lgpio; do
    if apt-cache show "$package" 2> /dev/null | grep -q '^Version'; then packages="$packages $package"; fi
done
if has_camera genicam; then packages="$packages libaravis-0.8-0"; fi
apt-get install -y -qq --no-install-recommends $packages > /dev/null
$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "Python is older than 3.11" "use release 12 or 13"

echo "Building Pickglass (a few minutes on a Pi)"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# A copy, so that the build leaves nothing of root's in the checkout.
mkdir source
tar -C "$here/.." --exclude='*.so' --exclude=__pycache__ --exclude='*.egg-info' \
    -cf - edge ext setup.py pyproject.toml MANIFEST.in README.md | tar -C source -xf -
$python -m venv --system-site-packages builder
pip="-I -m pip -q --disable-pip-version-check --no-cache-dir"

# picamera2 stops importing under any numpy but the system's.
touch constraints.txt
if numpy=$($python -I -c 'import numpy; print(numpy.__version__)' 2> /dev/null); then
    echo "numpy==$numpy" > constraints.txt
    case $numpy in 1.*) cat "$here/constraints-numpy1.txt" >> constraints.txt ;; esac
fi
builder/bin/python $pip wheel --no-deps --wheel-dir wheels ./source
wheel=$(echo wheels/pickglass-*.whl)

# A venv cannot be moved, so each installation has a folder of its own, and $venv links to the last that worked.
echo "Installing into $venv"
fresh=$(mktemp -d "$venv-XXXXXX")
trap 'rm -rf "$work"; [ "$(readlink $venv)" = "$fresh" ] || rm -rf "$fresh"' EXIT
chmod 755 "$fresh"
$python -m venv --system-site-packages "$fresh"
extras=gpio,modbus
# The video decoder takes about 130 MB, so only a station with a stream camera gets it.
if has_camera stream; then extras=$extras,video; fi
"$fresh/bin/python" $pip install --constraint constraints.txt "$wheel[$extras]"
"$fresh/bin/python" -I -c 'import pickglass.station.service'
previous=$(readlink $venv || true)
ln -sfT "$fresh" $venv
ln -sf $venv/bin/pickglass /usr/local/bin/pickglass

id pickglass > /dev/null 2>&1 ||
    useradd --system --user-group --home-dir /var/lib/pickglass --shell /usr/sbin/nologin pickglass
for group in video gpio; do
    if getent group $group > /dev/null; then usermod --append --groups $group pickglass; fi
done
install -d -m 750 -o pickglass -g pickglass /var/lib/pickglass
install -d -m 750 -g pickglass /etc/pickglass
install -d -m 700 /etc/credstore
[ -e $station_file ] || install -m 644 "$here/station.toml" $station_file
if has_camera genicam; then install -D -m 644 "$here/usb3-vision.rules" /etc/udev/rules.d/70-pickglass.rules; fi
install -m 644 "$here/pickglass.service" /etc/systemd/system/pickglass.service
systemctl -q enable pickglass

restarted=true
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart pickglass || restarted=false
fi
case $previous in "$venv"-??????) rm -rf "$previous" ;; esac
$restarted || fail "the station is installed, but does not start" "run sudo pickglass doctor $station_file"

cat << END
Done. To set the station up:
  sudo nano $station_file
  sudo install -m 644 MODEL.npz /etc/pickglass/model.npz
  sudo pickglass doctor $station_file
  sudo systemctl start pickglass
END
