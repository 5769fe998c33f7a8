#!/usr/bin/env bash
# What run.sh runs inside its container: an installation's life cycle, with the real unit.
set -Eeuo pipefail
shopt -s inherit_errexit
[[ $(systemd-detect-virt) == systemd-nspawn && -d /proof/bundle ]] || {
    echo "This changes the system that it runs on. Start it through run.sh." >&2
    exit 1
}
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl --no-pager -n 60 -u "edge-diag*"' ERR
umask 077 # the strictest that an administrator may have
cd /root

unit=edge-diag@tanks config=/etc/edge-diag/tanks.toml state=/var/lib/edge-diag/tanks
python=/opt/edge-diag/current/bin/python

report_pass() { echo "ok (${SECONDS} s)  $*"; }
get_property() { systemctl show --value --property "$1" $unit; }
is_logged() { journalctl --sync && journalctl --quiet --unit $unit --grep "$1" >/dev/null; }
is_healthy() { edge-diag status $config >/dev/null 2>&1; }
is_restarted() { [[ ! $(get_property MainPID) =~ ^(0|$1)$ && $(get_property SubState) == running ]]; }
list_kernels() { find /var/cache/edge-diag -name '*.nbc' | sort; }
list_processes() { find /proc -maxdepth 1 -user edge-diag 2>/dev/null || true; }
assert_fails_with() { if "${@:2}" >output 2>&1; then return 1; else grep -q -- "$1" output; fi; }
wait_until() {
    local deadline_s=$((SECONDS + 90))
    until "$@"; do
        ((SECONDS < deadline_s))
        sleep 0.3
    done
}
is_pump_running() {
    $python -c 'import snap7, sys
plc = snap7.Client()
plc.connect("127.0.0.1", 0, 2, 1102)
sys.exit(0 if any(plc.db_read(10, 114, 2)) else 3)'
}
is_pump_stopped() { if is_pump_running; then return 1; else (($? == 3)); fi; }
print_persistent_state() {
    sha256sum $state/certificates/own.pem $state/accounts/accounts.json
    edge-diag model list $config
    edge-diag tags export $config -o tags.csv >/dev/null 2>&1
    sha256sum tags.csv
    edge-diag history export $config -o history.csv >/dev/null 2>&1
    head -3 history.csv
}
install_drop_in() {
    install -d -m 755 "/run/systemd/system/$1.service.d"
    install -m 644 /dev/stdin "/run/systemd/system/$1.service.d/proof.conf"
    systemctl daemon-reload
}

/proof/bundle/install.sh
cached_kernels=$(list_kernels)
[[ -n $cached_kernels ]]
report_pass "installs with no network, pip or compiler"

edge-diag init $config >/dev/null
grep -q "^state_dir = \"$state\"" $config
sed -e 's/^host = .*/host = "127.0.0.1"\nport = 1102/' -e "s|^state_dir = .*|state_dir = \"$state\"|" \
    -e 's/^\(control\|resume\) = false/\1 = true/' \
    /opt/edge-diag/current/share/config/coupled_tanks_db.toml >$config
edge-diag user add $config anna --role engineer --generate >/dev/null
edge-diag simulate coupled-tanks -o faults.csv 2>/dev/null
edge-diag train faults.csv -o model.json >/dev/null 2>&1
edge-diag model activate $config model.json >/dev/null
start_s=$SECONDS
systemctl enable --quiet --now $unit
[[ $(get_property SubState) == running && $(stat -c %U "/proc/$(get_property MainPID)") == edge-diag ]]
wait_until is_logged "link down"
[[ $(list_kernels) == "$cached_kernels" ]]
report_pass "is ready in $((SECONDS - start_s)) s with the PLC down, as its own user, compiling nothing"

systemd-run --quiet --unit soft-plc edge-diag simulate coupled-tanks --serve s7
wait_until is_healthy
wait_until is_pump_running
report_pass "connects and controls when the PLC comes"

install_drop_in edge-diag@sandbox <<UNIT
[Service]
Type=oneshot
Restart=no
ExecStart=
ExecStart=$python -c "import os, serial, socket; assert socket.if_nameindex(); serial.Serial(os.ttyname(os.openpty()[1]), 19200)"
ExecStart=/bin/sh -c "id -nG | grep -q dialout && ! test -w $state && grep -q '^Seccomp:.2' /proc/self/status"
UNIT
systemctl start edge-diag@sandbox
report_pass "its sandbox can list interfaces and set up a serial line, and cannot write another's state"

pid=$(get_property MainPID)
sed -i 's/^on_delay_s = 3/on_delay_s = 4/' $config
systemctl reload $unit
wait_until is_logged "config reloaded"
sed -i 's/^on_delay_s = 4/on_dealy_s = 4/' $config
assert_fails_with failed systemctl reload $unit
wait_until is_logged "unknown key"
is_pump_running
[[ $(get_property MainPID) == "$pid" ]]
sed -i 's/^on_dealy_s = 4/on_delay_s = 4/; s/DB10.DBX116.3/DB10.DBX116.4/' $config
systemctl reload $unit
wait_until is_logged "restarting to apply"
wait_until is_healthy
wait_until is_pump_running
[[ $(get_property MainPID) == "$pid" ]]
report_pass "reloads a good config and new I/O; a bad one fails the reload and changes nothing"

sleep 35
[[ $(get_property NRestarts) == 0 ]]
kill -STOP "$pid"
wait_until is_pump_stopped
wait_until is_restarted "$pid"
is_logged "Watchdog timeout"
wait_until is_pump_running
report_pass "scans feed the watchdog; when they hang, the pump stops and the service is restarted"

for _ in {1..6}; do
    pid=$(get_property MainPID)
    kill -KILL "$pid"
    wait_until is_restarted "$pid"
done
[[ $(get_property StartLimitIntervalUSec) == 0 ]]
wait_until is_healthy
report_pass "comes back after each of six kills"

before=$(print_persistent_state)
edge-diag backup $config -o backup.zip >/dev/null
assert_fails_with "is running" edge-diag restore $config backup.zip
[[ -z $(find /var/lib/edge-diag ! -user edge-diag) ]]
report_pass "is backed up while it runs; root's commands leave all of its state its own"

wait_until is_pump_running
[[ -n $(list_processes) ]]
systemctl stop $unit
is_pump_stopped
[[ $(get_property Result) == success && $(get_property ExecMainStatus) == 0 && -z $(list_processes) ]]
wait_until is_logged '"event": "stopped"'
report_pass "stops cleanly, with the pump at its safe value and no process left"

rm -r $state $config
edge-diag restore $config backup.zip >/dev/null
[[ -z $(find /var/lib/edge-diag ! -user edge-diag) ]]
systemctl start $unit
wait_until is_healthy
after=$(print_persistent_state)
[[ $after == "$before" ]]
report_pass "runs again from the backup alone"

install -d -o nobody /srv/nobody
install -m 644 /opt/edge-diag/current/share/config/air_conditioner.fcl /srv/nobody
install -m 644 /dev/stdin /srv/nobody/room.toml <<TOML
plcs.main = { protocol = "s7", host = "127.0.0.1", port = 1102 }
opcua.port = 4850
web.enabled = false
units.room.signals = { temperature.address = "MW 0", humidity.address = "MW 2" }
units.room.advice.air.rules = "air_conditioner.fcl"
TOML
systemd-run --quiet --unit edge-diag-by-hand --uid nobody --service-type notify \
    --property TimeoutStartSec=300 edge-diag run /srv/nobody/room.toml
[[ -n $(find /srv/nobody/state/cache -name '*.nbc') ]]
systemctl stop edge-diag-by-hand
report_pass "runs from the read-only install for a user with no home and no cache"

old=$(readlink /opt/edge-diag/current) pid=$(get_property MainPID)
assert_fails_with --restart /proof/bundle/install.sh
echo mistake >>$config
assert_fails_with "new release rejects" /proof/bundle/install.sh --restart
sed -i '$d' $config
[[ $(get_property MainPID) == "$pid" ]]
install_drop_in $unit <<UNIT
[Service]
ExecStartPre=/usr/bin/test /opt/edge-diag/current -ef $old
UNIT
assert_fails_with "Rolling back" /proof/bundle/install.sh --restart
[[ $(echo /opt/edge-diag/releases/*) == "$old" ]]
wait_until is_healthy
install_drop_in $unit </dev/null
report_pass "an upgrade waits for --restart and a valid config, and one that does not start is undone"

/proof/bundle/install.sh --restart
new=$(readlink /opt/edge-diag/current) cached_kernels=$(list_kernels)
[[ $new != "$old" ]]
grep -qaF "$new" "/proc/$(get_property MainPID)/cmdline"
systemctl restart $unit
[[ $(list_kernels) == "$cached_kernels" ]]
wait_until is_healthy
after=$(print_persistent_state)
[[ $after == "$before" ]]
report_pass "an upgrade keeps the certificate, accounts, models, NodeIds and history"

systemd-analyze security --no-pager --threshold 30 $unit | tail -1
touch /proof/passed
