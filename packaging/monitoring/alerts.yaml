groups:
  - name: rosterd
    rules:
      - alert: RosterdStoreUnavailable
        expr: rosterd_mount_available == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot reach the store at {{ $labels.mount }}"}
      - alert: RosterdWritesFailing
        expr: rosterd_mount_writable == 0 and rosterd_mount_available == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot write to the store at {{ $labels.mount }}"}
      - alert: RosterdLagging
        expr: rosterd_mount_lag_seconds > 1 and rosterd_mount_available == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is slow to follow the store at {{ $labels.mount }}"}
      - alert: RosterdCountersNotFlushed
        expr: rosterd_unflushed_adds > 0 and resets(rosterd_unflushed_adds[15m]) == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has adds that are in its journal alone"}
      - alert: RosterdOverloaded
        expr: rate(rosterd_stage_refused_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "the {{ $labels.stage }} stage of {{ $labels.instance }} is refusing work"}
      - alert: RosterdManyFailedLogins
        expr: sum by (instance) (rate(rosterd_logins_total{outcome=~"refused|deferred"}[5m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} turns away more than five logins a second"}
      - alert: RosterdBanTurnsManyAway
        expr: rate(rosterd_bans_turned_away_total{kind="automatic"}[5m]) > 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps turning away a banned address; if it is webmail, add it to proxies"}
