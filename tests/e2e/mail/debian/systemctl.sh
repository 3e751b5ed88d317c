#!/bin/sh
# Stands in for a running systemd. It starts each service once, and rosterd with the user, sockets,
# environment and capabilities of its units.
set -eu
units=/lib/systemd/system

start_rosterd() {
    sockets=$(ls /etc/systemd/system/rosterd.service.wants)
    install -d -o rosterd -g rosterd /run/rosterd
    set --
    for unit in $sockets; do
        for path in $(setting ListenStream "$units/$unit"); do
            set -- "$@" --listen "$path"
        done
    done
    capabilities=-all
    if grep -rqx AmbientCapabilities=CAP_NET_BIND_SERVICE /etc/systemd/system/rosterd.service.d; then
        capabilities=+net_bind_service
    fi
    systemd-socket-activate "$@" sh -ac "[ ! -e /etc/rosterd/environment ] || . /etc/rosterd/environment
        umask $(setting UMask $units/rosterd.service)
        exec setpriv --reuid rosterd --regid rosterd --init-groups --inh-caps $capabilities \
            --ambient-caps $capabilities $(setting ExecStart $units/rosterd.service)" >/var/log/rosterd.log 2>&1 &

    # The first client starts the server.
    until redis-cli -s /run/rosterd/rosterd.sock ping >/dev/null 2>&1; do
        kill -0 $!
        sleep 0.1
    done
    for unit in $sockets; do
        setting ListenStream "$units/$unit" | xargs chgrp "$(setting SocketGroup "$units/$unit")"
        setting ListenStream "$units/$unit" | xargs chmod "$(setting SocketMode "$units/$unit")"
    done
}

setting() { sed -n "s/^$1=//p" "$2"; }

case $* in
daemon-reload) ;;
"restart rosterd") start_rosterd ;;
"restart dovecot") dovecot >>/var/log/dovecot.log 2>&1 ;;
"restart postfix") postfix start ;;
*) exec /usr/bin/systemctl "$@" ;;
esac
