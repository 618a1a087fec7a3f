#!/usr/bin/env bash
# Takes the installed package through an upgrade, a removal and a purge. It changes the whole
# system, so check.sh runs it in a throw-away root.
set -euxo pipefail
[[ -e /root/tessel.deb ]]
cd /home/user

as_user() { setpriv --reuid=user --regid=user --init-groups env HOME=/home/user "$@"; }
has_systemd() { [[ -d /run/systemd/system ]]; }
eventually() { timeout 300 sh -c "until $1; do sleep 0.5; done"; }
daemon_pid() { tessel daemon status --json | grep '"pid"'; }

start_service() {
    has_systemd || { mkdir -p /etc/tessel && tessel daemon start; }
}

# begin NAME: prints the id of a running job that ends once the file NAME exists.
begin() {
    as_user tessel submit --shell "touch $1.began; until [ -e $1 ]; do sleep 1; done; echo $1"
    eventually "[ -e $1.began ]"
}

# ended_well ID NAME
ended_well() {
    as_user timeout 300 tessel wait "$1"
    [[ $(as_user tessel logs "$1") == "$2" ]]
}

ls /usr/share/{man/man1/tessel-run.1.gz,bash-completion/completions/tessel} \
    /usr/share/{zsh/vendor-completions/_tessel,fish/vendor_completions.d/tessel.fish}
if has_systemd; then systemctl is-enabled tessel; fi
start_service
[[ $(as_user tessel run id -un) == user && $(tessel daemon status) == */var/lib/tessel* ]]

: an upgrade leaves jobs running, and under systemd restarts the daemon
job=$(begin upgrade) before=$(daemon_pid)
dpkg -i /root/tessel.deb
has_systemd || { tessel daemon stop && tessel daemon start; }
[[ $(daemon_pid) != "$before" ]]
touch upgrade
ended_well "$job" upgrade

: a removal leaves them running too, and says so
job=$(begin removal)
[[ $(dpkg --remove tessel) == *"running jobs go on"* ]]
[[ ! -e /usr/bin/tessel && ! -e /run/tessel && ! -e /etc/tessel ]]
dpkg -i /root/tessel.deb
start_service
touch removal
ended_well "$job" removal
if has_systemd; then
    [[ $(as_user tessel run cat /proc/self/cgroup) == */tessel-jobs.service/* ]]
fi

: a purge keeps the state and the configuration, says so, and leaves nothing running
echo 'defaults: {mem: 100M}' >/etc/tessel/config.yaml
[[ $(dpkg --purge tessel) == *"/var/lib/tessel is kept"*"/etc/tessel is kept"* ]]
[[ -s /var/lib/tessel/tessel.db && -s /etc/tessel/config.yaml ]]
eventually "! grep -qs '^tessel' /proc/[0-9]*/comm"
dpkg -i /root/tessel.deb
start_service
ended_well "$job" removal

: a daemon that is killed with the root would leave its cgroups on the host
tessel daemon stop
