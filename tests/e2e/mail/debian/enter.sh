#!/bin/sh
# Runs ./script as if on a fresh Debian server. It must be started in new namespaces for mounts,
# processes and the network, so that nothing that the script does reaches the real system.
set -eu
[ $$ = 1 ] || { echo "start this with unshare --mount --net --pid --fork" >&2 && exit 2; }
here=$(dirname "$0")

mkdir layers
mount -t tmpfs layers layers
for folder in etc usr var; do
    mkdir layers/$folder layers/$folder.work
    mount -t overlay overlay -o "lowerdir=/$folder,upperdir=layers/$folder,workdir=layers/$folder.work" /$folder
done
install "$here/apt.sh" /usr/local/sbin/apt
install "$here/systemctl.sh" /usr/local/sbin/systemctl
for folder in /root /run /srv; do
    mount -t tmpfs -o mode=755 empty $folder
done
ip link set lo up

# This is what Debian's Postfix has after the answer "Internet Site".
cat /usr/share/postfix/main.cf.debian /usr/share/postfix/main.cf.tls >/etc/postfix/main.cf
export PATH=/usr/local/sbin:/usr/sbin:/usr/bin
postconf myhostname=mail.example.org inet_protocols=ipv4 alias_maps= maillog_file=/var/log/postfix.log
echo 'log_path = /var/log/dovecot.log' >/etc/dovecot/local.conf

if ! env -i PATH=$PATH HOME=/root sh -ex script; then
    tail -n 20 /var/log/rosterd.log /var/log/postfix.log /var/log/dovecot.log >&2
    exit 1
fi
