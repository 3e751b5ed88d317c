# See /usr/share/doc/rosterd/docs/configuration.md. Variables come from /etc/rosterd/environment.
state_dir: /var/lib/rosterd/state
mounts:
  /: sqlite:/var/lib/rosterd/roster.db
plugins:
  - {name: resp, listen: "unix:/run/rosterd/rosterd.sock"}
  # With `systemctl enable --now rosterd-postfix.socket`:
  # - {name: postfix, listen: "unix:/var/spool/postfix/rosterd/map"}
  # - {name: dovecot-auth, listen: "unix:/var/spool/postfix/rosterd/auth"}
# metrics: 127.0.0.1:9464
