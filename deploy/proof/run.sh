#!/usr/bin/env bash
# Boots a bare Debian 12 with no network under systemd-nspawn, and runs steps.sh in it.
# Usage, as root: run.sh BUNDLE.tar [DIRECTORY]
# The bundle must be for Python 3.11. DIRECTORY keeps the Debian system for the next run.
set -euo pipefail
bundle=$(realpath "${1:?give the file that \`make bundle\` has built}")
work=$(mktemp -d -p /var/tmp)
trap 'rm -rf --one-file-system "$work"' EXIT
base=${2:-$work/debian} root=$work/root

if [[ ! -x $base/usr/bin/python3 ]]; then
    echo "Building a Debian system, which takes a few minutes."
    debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,python3 bookworm "$base" >/dev/null
fi
cp -a "$base" "$root"
mkdir -p "$root/proof/bundle"
tar --extract --file "$bundle" --directory "$root/proof/bundle" --strip-components 1
cp "$(dirname "$0")/steps.sh" "$root/proof"
cat >"$root/etc/systemd/system/proof.service" <<'UNIT'
[Unit]
Requires=multi-user.target
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff

[Service]
Type=oneshot
TimeoutStartSec=30min
ExecStart=/bin/bash /proof/steps.sh
StandardOutput=file:/proof/log
UNIT

echo "Booting. The steps take about ten minutes."
systemd-nspawn --quiet --directory "$root" --boot --register=no --keep-unit --private-network \
    --link-journal=no --console=read-only systemd.unit=proof.service >"$work/console" 2>&1 ||
    cat "$work/console"
cat "$root/proof/log"
[[ -e $root/proof/passed ]]
