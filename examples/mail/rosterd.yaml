mounts:
  /: sqlite:roster.db
plugins:
  # Below Postfix's queue directory, where a chrooted smtpd can reach them.
  - {name: postfix, listen: "unix:queue/rosterd/map", mode: "0660", group: postfix}
  - {name: policy, listen: "unix:queue/rosterd/policy", mode: "0660", group: postfix}
  - {name: dovecot-auth, listen: "unix:queue/rosterd/auth", mode: "0660", group: postfix}
  - {name: saslauthd, listen: "unix:queue/rosterd/mux", mode: "0660", group: postfix}
  # For Dovecot. Its mail processes connect to the dict socket as the mail user.
  - name: http
    listen: "127.0.0.1:8425"
    dovecot_token: "${DOVECOT_TOKEN}"
    password_token: "${PASSWORD_TOKEN}"  # for Roundcube's password plugin
    mail_home: "@DIR@/mail/%d/%n"
  - {name: dovecot-dict, listen: "unix:dict.sock", mode: "0660", group: nogroup}
  - {name: hooks, on: {revoke: {dovecot_kick: dovecot/rosterd-kick}}}
  # For PHP.
  - {name: sessions, listen: "unix:sessions.sock", mode: "0660", group: nogroup}
  - {name: resp, listen: "unix:rosterd.sock"}
