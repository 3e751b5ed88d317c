#!/bin/sh
# Two FTP servers with one root and one set of users: /users is in SQL and /config in YAML.
#
#   two-servers.sh DIR      starts them, and stops them on Ctrl-C
#
# $STORE names another SQL store, such as mysql://roster:secret@db/roster, and $PORTS two other ports.
set -eu
mkdir "${1:?usage: two-servers.sh NEW-DIR}"
rosterd=$(command -v "${ROSTERD:-rosterd}" | xargs -d '\n' realpath)
ports=${PORTS:-2121 2122}
cd "$1"

cat >site.yaml <<END
# Both servers apply an edit to this file at once.
config:
  ftp:
    sections:
      music: john/music
END
for port in $ports; do
    cat >"$port.yaml" <<END
state_dir: state-$port
mounts:
  /: ${STORE:-sqlite:roster.db}
  /config: yaml:site.yaml
plugins:
  - {name: ftp, listen: "127.0.0.1:$port", root: files}
END
done

first=${ports% *}
second=${ports#* }
roster() {
    "$rosterd" --config "$first.yaml" "$@"
}
roster set /groups/traders --json '{"ratio": {"music": 3}, "quota": {"bytes": 100000000}}'
echo secret | roster user add john --password-stdin
roster set /users/john/groups/- traders
roster set /files/~1john~1music/message 'Uploads here earn three times their size.'
mkdir -p files/john/music
echo 'la la la la.' >song.txt

started=
stop() {
    # shellcheck disable=SC2086 # It is a list of process ids.
    kill $started 2>/dev/null || true
    wait
}
trap 'stop; exit 0' INT TERM
for port in $ports; do
    "$rosterd" --config "$port.yaml" serve 2>"$port.log" &
    started="$started $!"
    until grep -qs 'INFO ready' "$port.log"; do
        kill -0 $! 2>/dev/null || { cat "$port.log" >&2; stop; exit 1; }
        sleep 0.1
    done
done

cat <<END
ready. Earn credits on one server, and spend them on the other:
  curl -s -u john:secret ftp://127.0.0.1:$first/music/.message
  curl -s -u john:secret ftp://127.0.0.1:$first/music/ -T '$PWD/song.txt'
  curl -sv -u john:secret ftp://127.0.0.1:$second/music/song.txt -Q '-SITE CREDITS' 2>&1 | grep music:
END
wait
