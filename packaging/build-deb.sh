#!/bin/sh
# Builds target/rosterd_VERSION_ARCH.deb, from $ROSTERD_BIN or else a new build in the profile `dist`.
# With --odbc first it also builds rosterd-odbc_VERSION_ARCH.deb, which takes unixodbc-dev.
set -eu
cd "$(dirname "$0")/.."
with_odbc=
if [ "${1:-}" = --odbc ]; then
    with_odbc=yes
    shift
fi
[ -n "${ROSTERD_BIN:-}" ] || cargo build --profile dist --locked --package rosterd
binary=${ROSTERD_BIN:-target/dist/rosterd}
version=$("$binary" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
# Whoever builds the package maintains it.
maintainer=${MAINTAINER:-"${DEBFULLNAME:-The rosterd authors} <${DEBEMAIL:-$(id -un)@$(uname -n)}>"}
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
umask 022
chmod 755 "$tree"
share=$tree/usr/share

install -D -s "$binary" "$tree/usr/bin/rosterd"
install -D -m 644 packaging/debian/*.service packaging/debian/*.socket -t "$tree/lib/systemd/system"
install -D -m 644 packaging/debian/rosterd.yaml -t "$tree/etc/rosterd"
install -D -m 644 packaging/monitoring/* plugins/http/dovecot/rosterd.lua -t "$share/rosterd"
packaging/mail/write-settings.sh "$share/rosterd"
install -D -m 644 README.md CHANGELOG.md LICENSE-MIT -t "$share/doc/rosterd"
mv "$share/doc/rosterd/LICENSE-MIT" "$share/doc/rosterd/copyright"
cp -r --no-preserve=mode docs "$share/doc/rosterd"
mkdir -p "$share/man/man1" "$share/bash-completion/completions" "$share/zsh/vendor-completions" "$share/fish/vendor_completions.d"
"$binary" man "$share/man/man1"
gzip -9n "$share"/man/man1/*
"$binary" completions bash >"$share/bash-completion/completions/rosterd"
"$binary" completions zsh >"$share/zsh/vendor-completions/_rosterd"
"$binary" completions fish >"$share/fish/vendor_completions.d/rosterd.fish"

install -D packaging/debian/postinst packaging/debian/prerm packaging/debian/postrm -t "$tree/DEBIAN"
echo /etc/rosterd/rosterd.yaml >"$tree/DEBIAN/conffiles"
cat >"$tree/DEBIAN/control" <<END
Package: rosterd
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk "$tree" | cut -f1)
Depends: adduser, init-system-helpers, libgcc-s1, libc6 (>= $(getconf GNU_LIBC_VERSION | cut -d' ' -f2))
Section: net
Priority: optional
Description: account and settings store for FTP and mail servers
 Keeps users, groups and their counters in SQL or in a file, with a cache on
 each server, and serves them to Postfix, Dovecot, PHP, FTP and LDAP clients.
 It has web pages for admins and users.
END
dpkg-deb --root-owner-group -Zgzip --build "$tree" "${1:-target}/rosterd_${version}_$architecture.deb"

[ -n "$with_odbc" ] || exit 0
[ -n "${ROSTERD_BIN:-}" ] || cargo build --profile dist --locked --package rosterd-odbc
rm -rf "${tree:?}"/*
install -D -s -m 644 "$(dirname "$binary")/librosterd_odbc.so" -t "$tree/usr/lib/rosterd/plugins"
install -D -m 644 LICENSE-MIT "$share/doc/rosterd-odbc/copyright"
mkdir "$tree/DEBIAN"
cat >"$tree/DEBIAN/control" <<END
Package: rosterd-odbc
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk "$tree" | cut -f1)
Depends: rosterd (>= $version), libodbc2
Section: net
Priority: optional
Description: ODBC backend for rosterd
 Keeps rosterd's store in SQL Server, Oracle, PostgreSQL or MariaDB, through
 the database's ODBC driver.
END
dpkg-deb --root-owner-group -Zgzip --build "$tree" "${1:-target}/rosterd-odbc_${version}_$architecture.deb"
