# keep-1
groups:
  base: &base
    shell: &shell /bin/sh
    quota: &quota {bytes: 1, messages: 2}
    services: &services
      - ftp
      - &imap imap
  more: &more
    shell: /bin/zsh
    other: *imap
  none: &none
users: &users
  ann:
    <<: *base
    uid: 1
  bob:
    shell: /bin/bash
    <<: [*more, *base]
  cy: *base
  di: {<<: *more, quota: *quota, list: [*shell, *none]}
  ed:
    own: &own {a: 1}
    <<: *own
    services: *services
  flo:
    <<: {inline: &inline x}
    "<<": *inline
# keep-2
copies: *users
domains:
  <<: *more
  a: 1
  b: 2
  c: 3
files:
  a: 1
  b: 2
  c: 3
  d: *shell
  e: 5
  f: 6
  g: 7
