#!/bin/sh
# write-settings.sh DIR writes the settings for Debian's Postfix and Dovecot, which the package installs.
set -eu
here=$(dirname "$0")
example=$here/../../examples/mail

# What an example has before its first empty line holds for any server. The rest is for the example alone.
general_part() { sed '/^$/q' "$example/$1"; }

general_part main.cf | grep '^[a-z]' >"$1/postfix.cf"
for pair in 2.3:dovecot.conf 2.4:dovecot-2.4.conf; do
    name=dovecot-${pair%:*}.conf
    general_part "${pair#*:}" |
        sed 's|@DIR@/rosterd.lua|/etc/dovecot/rosterd.lua|; s|@DIR@|/run/rosterd|; s|@USER@|rosterd|' |
        cat - "$here/delivery.conf" "$here/$name" >"$1/$name"
done
