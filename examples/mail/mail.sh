#!/bin/sh
# A private Postfix, Dovecot and Roundcube on rosterd, all on loopback. Run it as root:
#
#   mail.sh DIR      starts it all with its files in DIR, and stops it on Ctrl-C
#
# $STORE is the store's URL. The ports begin with $PORT: see the last lines that it prints.
# docs/mail.md lists the Debian packages that it needs. No mail leaves the machine.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: mail.sh DIR}"
cd "$1"
dir=$PWD
port=${PORT:-252}
store=$(printf %s "${STORE:-sqlite:roster.db}" | sed 's/[&|]/\\&/g')
rosterd=${ROSTERD:-rosterd}
PATH=$PATH:/usr/sbin
random() { od -An -N"$1" -tx1 /dev/urandom | tr -d " \n"; }
DOVECOT_TOKEN=$(random 16)
PASSWORD_TOKEN=$(random 16)

fill() {
    sed "s|@DIR@|$dir|g; s|@PORT@|$port|g; s|@USER@|root|; s|@KEY@|$(random 12)|
        s|change-me|$DOVECOT_TOKEN|; s|@PASSWORD_TOKEN@|$PASSWORD_TOKEN|; s|127.0.0.1:8425|127.0.0.1:${port}01|" "$1" >"$2"
}

chmod 755 .
mkdir -p postfix/sasl queue/rosterd roundcube
install -d -o nobody -g nogroup mail roundcube/data
for file in main.cf master.cf; do fill "$here/$file" postfix/$file; done
fill "$here/smtpd.conf" postfix/sasl/smtpd.conf
(umask 077 && sed "s|@DIR@|$dir|; s|sqlite:roster.db|$store|; s|:8425|:${port}01|" "$here/rosterd.yaml" >rosterd.yaml)
case $(dovecot --version) in
2.3.*) fill "$here/dovecot.conf" dovecot.conf ;;
*) fill "$here/dovecot-2.4.conf" dovecot.conf ;;
esac
(umask 077 && fill "$here/roundcube.php" roundcube/config.inc.php)
chown nobody roundcube/config.inc.php
fill "$here/php.ini" roundcube/php.ini
(umask 077 && fill "$here/../../plugins/http/dovecot/rosterd.lua" rosterd.lua)
chgrp dovecot rosterd.lua && chmod 640 rosterd.lua
cp /etc/roundcube/defaults.inc.php /etc/roundcube/mimetypes.php roundcube/
postfix -c "$dir/postfix" check

started=
trap 'kill $started; wait; exit' INT TERM
DOVECOT_TOKEN=$DOVECOT_TOKEN PASSWORD_TOKEN=$PASSWORD_TOKEN "$rosterd" --config rosterd.yaml serve 2>rosterd.log &
started=$!
until grep -q 'INFO ready' rosterd.log; do
    kill -0 $! || { cat rosterd.log >&2 && exit 1; }
    sleep 0.1
done
"$(postconf -c "$dir/postfix" -h daemon_directory)/master" -c "$dir/postfix" &
started="$! $started"
dovecot -F -c dovecot.conf &
started="$! $started"
ROUNDCUBE_CONFIG_DIR=$dir/roundcube setpriv --reuid=nobody --regid=nogroup --clear-groups \
    php -c roundcube/php.ini -S "127.0.0.1:${port}80" -t /var/lib/roundcube/public_html >roundcube.log 2>&1 &
started="$! $started"

cat <<END
SMTP ${port}25, submission ${port}87 (dovecot-auth) and ${port}88 (saslauthd), IMAP ${port}43, POP3 ${port}10,
Roundcube http://127.0.0.1:${port}80. To begin:
  $rosterd --config $dir/rosterd.yaml domain add example.org
  $rosterd --config $dir/rosterd.yaml user add amy@example.org
ready
END
wait
