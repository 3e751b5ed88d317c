%YAML 1.2
--- # keep-1
users:
    John:   # the boss
        fullname: 'John Doe'
        publickeys:
        - ssh-ed25519 AAAA # laptop
        - "ssh-rsa BBBB"
        - kind: pgp
          id: 007
        - - nested
          - [a, b]
        -
        - |
         level
        motd: |   # shown at login
            Hello
              there

        # after the text
        sig: >-
            folded
            text
        blank: |+
            kept

        after: x

        long: one
          two
        empty:
        key: !!binary /w==

    # keep-2
    ann: {uid: 1, tags: [a, b], bare, "q": , pairs: [k: v, z]}
    bob:
    ? cy
    : uid: 3
      gid: 3
    di:
        uid: 4
            # about di
    ed:
        uid: !!str 5
    flo: {}
    gus: []
    ? hal
    ida: |+
        end

groups:
aliases:
  - first
  - to: [x]
  - third
# keep-3
...
