#!/usr/bin/env bash
# Installs or upgrades edge-diag from the offline bundle that contains it. See docs/how-to/operations.md.
set -euo pipefail
umask 022

readonly HOME_DIR=/opt/edge-diag CONFIGS=/etc/edge-diag STATES=/var/lib/edge-diag
readonly CACHE=/var/cache/edge-diag BACKUPS=/var/backups/edge-diag
readonly CURRENT=$HOME_DIR/current UNIT=/etc/systemd/system/edge-diag@.service
readonly USAGE="Usage: sudo ./install.sh [--restart] [--python PROGRAM]
  --restart         Agree to restart the instances that are running.
  --python PROGRAM  The Python to use, if it is not on the PATH."

fail() {
    echo "Error: $*" >&2
    exit 1
}

run_as_service() {
    setpriv --reuid edge-diag --regid edge-diag --init-groups \
        env -i PATH="$PATH" HOME="$STATES" XDG_CACHE_HOME="$CACHE" "$@"
}

check_machine() {
    ((EUID == 0)) || fail "run it as root: sudo $0"
    [[ -d /run/systemd/system ]] || fail "this PC does not run systemd."
    [[ -f $bundle/RELEASE ]] || fail "$bundle is not a bundle. Build one with \`make bundle\`, and run the install.sh in it."
    (cd "$bundle" && sha256sum --check --quiet SHA256SUMS) || fail "the bundle is corrupt. Copy it again."

    local required_python machine
    read -r version required_python machine <"$bundle/RELEASE"
    [[ $machine == "$(uname -m)" ]] || fail "the bundle is for $machine, and this PC is $(uname -m). Build it on one like this."
    python=$(command -v "${python:-python$required_python}") &&
        [[ $("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])') == "$required_python" ]] ||
        fail "the bundle needs Python $required_python. Name it with --python, or build the bundle for this PC's: make bundle PYTHON=python3.X"
    python=$("$python" -c 'import os, sys; print(os.path.realpath(sys.executable))')
    [[ $python != /home/* && $python != /root/* ]] || fail "the service cannot read $python in a home directory. Name another with --python."
}

# Also those that are starting, or waiting to be started again.
find_running() {
    mapfile -t running < <(systemctl list-units 'edge-diag@*.service' --plain --no-legend \
        --state active,activating,reloading | cut -d' ' -f1)
    if ((${#running[@]})) && [[ -z $restart ]]; then
        fail "upgrading restarts ${running[*]}. Their outputs go safe, and an operator must take control again. When the plant is ready for that, add --restart."
    fi
}

create_user_and_directories() {
    getent group edge-diag >/dev/null || groupadd --system edge-diag
    if ! getent passwd edge-diag >/dev/null; then
        useradd --system --gid edge-diag --home-dir "$STATES" --no-create-home --shell /usr/sbin/nologin edge-diag
        if getent group dialout >/dev/null; then usermod --append --groups dialout edge-diag; fi
    fi
    # Files that root creates here inherit the owner or group, so the service can read them.
    install -d -o edge-diag -g edge-diag -m 750 "$STATES" "$CACHE"
    install -d -o root -g edge-diag -m 2750 "$CONFIGS"
}

build_release() {
    echo "Installing edge-diag $version."
    "$python" -m venv --without-pip "$release"
    "$release/bin/python" -I "$(echo "$bundle"/wheels/pip-*.whl)/pip" --isolated --quiet \
        --disable-pip-version-check install --no-cache-dir --no-index --find-links "$bundle/wheels" edge-diag
    cp -r "$bundle/share" "$release"
    chmod -R go=rX "$release"
    echo "Compiling its kernels, which takes a minute or two."
    run_as_service nice "$release/bin/python" -I "$release/share/deploy/warm_up.py"
}

check_and_save_instances() {
    local config name
    for config in "$CONFIGS"/*.toml; do
        name=$(basename "$config" .toml)
        # The others may be drafts, or models.
        [[ " ${running[*]} " == *" edge-diag@$name.service "* ]] ||
            systemctl is-enabled --quiet "edge-diag@$name" 2>/dev/null || continue
        run_as_service "$release/bin/edge-diag" check "$config" ||
            fail "the new release rejects $config. Nothing was changed."
        install -d -m 700 "$BACKUPS"
        "$CURRENT/bin/edge-diag" backup "$config" --no-history -o "$BACKUPS"
    done
}

# One rename, so that there is always a complete release to start.
switch_to() {
    ln -sfn "$1" "$CURRENT.new"
    mv -T "$CURRENT.new" "$CURRENT"
    install -D -m 644 "$1/share/deploy/edge-diag@.service" "$UNIT"
    mkdir -p /usr/local/bin
    ln -sfn "$CURRENT/bin/edge-diag" /usr/local/bin/edge-diag
    systemctl daemon-reload
    ((${#running[@]} == 0)) || systemctl restart "${running[@]}"
}

remove_older_than_previous() {
    local old
    for old in "$HOME_DIR"/releases/*; do
        [[ $old == "$release" || $old == "$previous" ]] || rm -rf "$old"
    done
    run_as_service find "$CACHE" -mindepth 2 -maxdepth 2 ! -newer "$previous/pyvenv.cfg" -exec rm -rf {} +
}

# Restores the previous release if the script ends before the new one runs.
roll_back() {
    trap '' INT TERM HUP
    if [[ $(readlink "$CURRENT") == "$release" ]]; then
        [[ -n $previous ]] || return 0
        echo "The new release did not start (journalctl -u 'edge-diag@*' says why). Rolling back to the old one." >&2
        switch_to "$previous" || true
    fi
    rm -rf "$release"
}

restart='' python=''
while (($#)); do
    case $1 in
    --restart) restart=yes ;;
    --python) python=${2:?$USAGE} && shift ;;
    -h | --help) echo "$USAGE" && exit ;;
    *) fail "unknown option $1. $USAGE" ;;
    esac
    shift
done
bundle=$(cd "$(dirname "$0")" && pwd)

check_machine
cd /
find_running
mkdir -p "$HOME_DIR/releases"
exec 9>"$HOME_DIR/.lock"
flock --nonblock 9 || fail "another install is running."
create_user_and_directories

previous=$(readlink "$CURRENT" || true)
release=$(mktemp -d "$HOME_DIR/releases/$version-XXXX")
trap roll_back EXIT
build_release
find_running
[[ -z $previous ]] || check_and_save_instances
switch_to "$release"
trap - EXIT

if [[ -n $previous ]]; then
    remove_older_than_previous
    echo "Upgraded to edge-diag $version.${running[*]:+ Restarted ${running[*]}.}"
else
    echo "Installed edge-diag $version. Its manual is in $CURRENT/share/docs. Next:"
    echo "  sudo edge-diag init $CONFIGS/plant.toml"
fi
