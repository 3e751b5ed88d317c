#!/bin/sh
# A three-node MariaDB Galera cluster on loopback, with a rosterd on each node.
#
#   cluster.sh DIR up       starts it all, and stops it on Ctrl-C
#   cluster.sh DIR node N   runs database node 1, 2 or 3 alone
#
# It needs Debian's mariadb-server and galera-4. Node N serves SQL on $PORT + 10 N, and rosterd N
# serves RESP on DIR/rosterdN.sock.
set -eu
mkdir -p "${1:?usage: cluster.sh DIR up | node N}"
dir=$(cd "$1" && pwd)
port=${PORT:-23300}
rosterd=${ROSTERD:-rosterd}
PATH=$PATH:/usr/sbin

sql() {
    mariadb --no-defaults -NB -u root -S "$dir/node$1.sock" -e "$2" 2>/dev/null
}

node() {
    data=$dir/node$1
    own=$((port + 10 * $1))
    first=
    user=$(id -un)
    # The rsync that copies a node's state gives up root.
    if [ "$user" = root ]; then user=nobody && chown $user "$dir"; fi
    if [ ! -d "$data" ]; then
        mariadb-install-db --no-defaults --user="$user" --datadir="$data" --skip-test-db \
            --auth-root-authentication-method=normal >/dev/null
        # Node 1 founds the cluster, once. The others copy their state from it.
        [ "$1" != 1 ] || first=--wsrep-new-cluster
    fi
    exec mariadbd --no-defaults --user="$user" --datadir="$data" --socket="$dir/node$1.sock" \
        --bind-address=127.0.0.1 --port="$own" --skip-name-resolve --binlog-format=ROW \
        --innodb-autoinc-lock-mode=2 --wsrep-on=ON --wsrep-provider=/usr/lib/galera/libgalera_smm.so \
        --wsrep-cluster-address="gcomm://127.0.0.1:$((port + 11)),127.0.0.1:$((port + 21)),127.0.0.1:$((port + 31))" \
        --wsrep-node-address="127.0.0.1:$((own + 1))" --wsrep-node-name="node$1" \
        --wsrep-provider-options="gmcast.listen_addr=tcp://127.0.0.1:$((own + 1));ist.recv_addr=127.0.0.1:$((own + 2))" \
        --wsrep-sst-method=rsync --wsrep-sst-receive-address="127.0.0.1:$((own + 3))" $first
}

up() {
    started=
    trap 'kill $started; wait; exit' INT TERM
    [ ! -d "$dir/node1" ] || { echo "$dir holds a cluster already: use a new folder" >&2; exit 2; }
    for n in 1 2 3; do
        (node $n) >"$dir/node$n.log" 2>&1 &
        started="$! $started"
        until [ "$(sql $n "SHOW STATUS LIKE 'wsrep_ready'" | cut -f2)" = ON ]; do
            kill -0 $! || { echo "node $n did not start: see $dir/node$n.log" >&2; kill -TERM $$; }
            sleep 0.5
        done
        sql $n 'CREATE DATABASE IF NOT EXISTS roster'
        cat >"$dir/rosterd$n.yaml" <<END
mounts:
  /: mysql://root@localhost/roster?socket=node$n.sock
plugins:
  - {name: resp, listen: "unix:rosterd$n.sock"}
END
        "$rosterd" --config "$dir/rosterd$n.yaml" serve 2>"$dir/rosterd$n.log" &
        started="$! $started"
    done
    echo "ready: redis-cli -s $dir/rosterd1.sock SET /users/john/fullname 'John Doe'"
    wait
}

case ${2:-} in
up) up ;;
node) node "$3" ;;
*) echo "usage: cluster.sh DIR up | node N" >&2 && exit 2 ;;
esac
