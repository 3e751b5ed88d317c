# See /usr/share/doc/rosterd/docs/configuration.md. Variables come from /etc/rosterd/environment.
state_dir: /var/lib/rosterd/state
mounts:
  /: sqlite:/var/lib/rosterd/roster.db
plugins:
  - {name: resp, listen: "unix:/run/rosterd/rosterd.sock"}
  # The web pages. `journalctl -u rosterd` then shows a link for the first admin:
  # - {name: web, listen: "127.0.0.1:8424"}
  # With `systemctl enable rosterd-postfix.socket && systemctl restart rosterd`:
  # - {name: postfix, listen: "unix:/var/spool/postfix/rosterd/map"}
  # - {name: policy, listen: "unix:/var/spool/postfix/rosterd/policy"}
  # - {name: dovecot-auth, listen: "unix:/var/spool/postfix/rosterd/auth"}
  # For Dovecot's rosterd.lua, with DOVECOT_TOKEN in /etc/rosterd/environment:
  # - {name: http, listen: "127.0.0.1:8425", dovecot_token: "${DOVECOT_TOKEN}"}
  # With rosterd-pure-ftpd.socket, in the same way:
  # - {name: pure-ftpd, listen: "unix:/run/rosterd-pure-ftpd.sock", root: /srv/ftp, uid: 2001, gid: 2001}
# metrics: 127.0.0.1:9464
