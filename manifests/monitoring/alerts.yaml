# Prometheus rules. docs/monitoring.md shows how to load them.
groups:
  - name: poolsync
    rules:
      - alert: PoolsyncAbsent
        expr: absent(poolsync_leader)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No poolsync is being scraped. Read its log; a sidecar with a bad config serves no metrics.

      - alert: PoolsyncNoLeader
        expr: max without (instance, pod) (poolsync_leader) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No poolsync is acting, so pools will not grow. Read its log.

      # A leader plans at least once a minute.
      - alert: PoolsyncStalled
        expr: time() - poolsync_last_sync_timestamp_seconds > 300 and poolsync_leader == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The leader has no current view of the cluster, or cannot read its ledger. Run poolsync doctor.

      - alert: PoolsyncServicesWaiting
        expr: max without (instance, pod) (poolsync_waiting_services) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Services without an address: {{ $value }} ({{ $labels.cause }}). Run poolsync status.'

      - alert: PoolsyncNearCap
        expr: |
          max without (instance, pod) (
            poolsync_ordered_addresses / ignoring (family) group_left () (poolsync_max_addresses > 0)
          ) >= 0.9
        for: 15m
        labels: { severity: info }
        annotations:
          summary: Pool {{ $labels.pool }} is at {{ $value | humanizePercentage }} of maxAddresses.

      # A small range that is still half free is no news.
      - alert: PoolsyncProviderRunningOut
        expr: |
          max without (instance, pod) (
            poolsync_provider_addresses_left < 0.2 * poolsync_provider_addresses
            or (poolsync_provider_addresses_left < 8 unless poolsync_provider_addresses_left >= 0.5 * poolsync_provider_addresses)
          )
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Provider {{ $labels.provider }} has {{ $value }} {{ $labels.family }} addresses left. Add a range, or raise its maxAddresses.

      # `for` is longer than the window, so that one failure never fires it.
      - alert: PoolsyncProviderFailing
        expr: |
          sum without (instance, pod, operation) (
            increase(poolsync_provider_errors_total{fault!="exhausted"}[20m])
          ) > 0
        for: 25m
        labels: { severity: warning }
        annotations:
          summary: Calls to provider {{ $labels.provider }} keep failing ({{ $labels.fault }}). Run poolsync doctor.

      - alert: PoolsyncWritesFailing
        expr: sum without (instance, pod) (increase(poolsync_kubernetes_errors_total[20m])) > 0
        for: 25m
        labels: { severity: warning }
        annotations:
          summary: poolsync cannot write to the cluster ({{ $labels.reason }}). Run poolsync doctor.

      - alert: PoolsyncProblem
        expr: |
          max without (instance, pod) (
            poolsync_problems{reason!~"SpeakerConfigInvalid|NotAdvertised|NoPeer|NoSpeaker|NoAnnouncer|NoServer|MoveFailed|Announcer.*"}
          ) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'A problem needs a person: {{ $labels.reason }}. Run poolsync status.'

      - alert: PoolsyncPoolOverwritten
        expr: sum without (instance, pod) (increase(poolsync_restores_total[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: Something removed entries from pool {{ $labels.pool }}, which can renumber Services. Find what applies it.

      # Long enough for poolsync to undo a write of its own.
      - alert: PoolsyncSpeakerConfigInvalid
        expr: max without (instance, pod) (poolsync_problems{reason="SpeakerConfigInvalid"}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: MetalLB's speakers reject their config, so no new block is announced. Run poolsync status.

      - alert: PoolsyncPoolNotAnnounced
        expr: max without (instance, pod) (poolsync_problems{reason=~"NotAdvertised|NoPeer|NoSpeaker"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'MetalLB brings no traffic to a pool in use ({{ $labels.reason }}). Run poolsync status.'

      # poolsync has already waited out whatever could pass by itself.
      - alert: PoolsyncServiceUnreachable
        expr: max without (instance, pod) (poolsync_unreachable_services) > 0
        labels: { severity: critical }
        annotations:
          summary: 'The address of {{ $labels.service_namespace }}/{{ $labels.service_name }} is not at its announcer ({{ $labels.reason }}). Run poolsync status.'

      - alert: PoolsyncChurn
        expr: |
          sum without (instance, pod) (increase(poolsync_orders_total[6h])) >= 10
          and sum without (instance, pod) (increase(poolsync_releases_total[6h])) >= 10
        labels: { severity: info }
        annotations:
          summary: Pool {{ $labels.pool }} keeps ordering and releasing blocks. Raise releaseAfter or minFree.
