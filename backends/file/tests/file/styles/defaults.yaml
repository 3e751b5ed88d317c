defaults: &defaults
  shell: &shell /bin/sh
  quota: {bytes: 1}
# keep-1
users:
  ann: {shell: *shell}
  bob:
    <<: *defaults
    uid: 1
  cy:
    <<: *defaults
    uid: 2
  di:
    <<: *defaults
    uid: 3
  ed: {shell: *shell}
  flo:
    <<: *defaults
    uid: 5
  gus:
    <<: *defaults
    uid: 6
  hal:
    <<: *defaults
    uid: 7
  ida: {shell: *shell}
