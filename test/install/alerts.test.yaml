# promtool test rules
rule_files: [../../manifests/monitoring/alerts.yaml]
tests:
  - name: nothing is scraped after ten minutes
    interval: 1m
    input_series:
      - { series: 'poolsync_leader{pod="a"}', values: 1x10 stale }
    alert_rule_test:
      - { alertname: PoolsyncAbsent, eval_time: 15m, exp_alerts: [] }
      - alertname: PoolsyncAbsent
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: 'No poolsync is being scraped. Read its log; a sidecar with a bad config serves no metrics.'

  - name: a standby is fine until the leader goes
    interval: 1m
    input_series:
      - { series: 'poolsync_leader{pod="a"}', values: 1x20 0x20 }
      - { series: 'poolsync_leader{pod="b"}', values: 0x41 }
      - { series: 'poolsync_last_sync_timestamp_seconds{pod="a"}', values: 0+60x41 }
      - { series: 'poolsync_last_sync_timestamp_seconds{pod="b"}', values: 0x41 }
    alert_rule_test:
      - { alertname: PoolsyncNoLeader, eval_time: 25m, exp_alerts: [] }
      - { alertname: PoolsyncStalled, eval_time: 20m, exp_alerts: [] }
      - alertname: PoolsyncNoLeader
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: 'No poolsync is acting, so pools will not grow. Read its log.'

  - name: a leader stops planning
    interval: 1m
    input_series:
      - { series: 'poolsync_leader{pod="a"}', values: 1x30 }
      - { series: 'poolsync_last_sync_timestamp_seconds{pod="a"}', values: 0+60x10 600x20 }
    alert_rule_test:
      - { alertname: PoolsyncStalled, eval_time: 15m, exp_alerts: [] }
      - alertname: PoolsyncStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, pod: a }
            exp_annotations:
              summary: 'The leader has no current view of the cluster, or cannot read its ledger. Run poolsync doctor.'

  - name: a wait outlasts a change of leader, and a short one is fine
    interval: 1m
    input_series:
      - { series: 'poolsync_waiting_services{pod="a", cause="CapReached"}', values: 2x9 stale }
      - { series: 'poolsync_waiting_services{pod="b", cause="CapReached"}', values: _x10 2x10 }
      - { series: 'poolsync_waiting_services{pod="b", cause="Ordering"}', values: _x14 1x5 }
    alert_rule_test:
      - alertname: PoolsyncServicesWaiting
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, cause: CapReached }
            exp_annotations:
              summary: 'Services without an address: 2 (CapReached). Run poolsync status.'

  - name: only a pool near a cap above zero
    interval: 1m
    input_series:
      - { series: 'poolsync_ordered_addresses{pool="full", family="ipv4"}', values: 60x20 }
      - { series: 'poolsync_ordered_addresses{pool="roomy", family="ipv4"}', values: 8x20 }
      - { series: 'poolsync_ordered_addresses{pool="closed", family="ipv4"}', values: 4x20 }
      - { series: 'poolsync_ordered_addresses{pool="uncapped", family="ipv4"}', values: 99x20 }
      - { series: 'poolsync_max_addresses{pool="full"}', values: 64x20 }
      - { series: 'poolsync_max_addresses{pool="roomy"}', values: 64x20 }
      - { series: 'poolsync_max_addresses{pool="closed"}', values: 0x20 }
    alert_rule_test:
      - alertname: PoolsyncNearCap
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: info, pool: full, family: ipv4 }
            exp_annotations:
              summary: 'Pool full is at 93.75% of maxAddresses.'

  - name: lasting provider faults, but not one failure or an empty stock
    interval: 1m
    input_series:
      - {
          series: 'poolsync_provider_errors_total{provider="metal", operation="list", fault="credentials"}',
          values: 0+1x40,
        }
      - {
          series: 'poolsync_provider_errors_total{provider="metal", operation="list", fault="unavailable"}',
          values: 0x3 1x40,
        }
      - {
          series: 'poolsync_provider_errors_total{provider="metal", operation="order", fault="exhausted"}',
          values: 0+1x40,
        }
    alert_rule_test:
      - { alertname: PoolsyncProviderFailing, eval_time: 20m, exp_alerts: [] }
      - alertname: PoolsyncProviderFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, provider: metal, fault: credentials }
            exp_annotations:
              summary: 'Calls to provider metal keep failing (credentials). Run poolsync doctor.'

  - name: writes keep failing
    interval: 1m
    input_series:
      - { series: 'poolsync_kubernetes_errors_total{reason="WriteFailed"}', values: 0+1x40 }
    alert_rule_test:
      - { alertname: PoolsyncWritesFailing, eval_time: 20m, exp_alerts: [] }
      - alertname: PoolsyncWritesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, reason: WriteFailed }
            exp_annotations:
              summary: 'poolsync cannot write to the cluster (WriteFailed). Run poolsync doctor.'

  - name: a problem lasts
    interval: 1m
    input_series:
      - { series: 'poolsync_problems{reason="BadAnnotation"}', values: 1x40 }
    alert_rule_test:
      - { alertname: PoolsyncProblem, eval_time: 20m, exp_alerts: [] }
      - alertname: PoolsyncProblem
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: warning, reason: BadAnnotation }
            exp_annotations:
              summary: 'A problem needs a person: BadAnnotation. Run poolsync status.'

  - name: a rejected config is critical unless it is undone at once, and a pool that nothing advertises warns
    interval: 1m
    input_series:
      - { series: 'poolsync_problems{pod="a",reason="SpeakerConfigInvalid"}', values: 1 1 stale _ _ 1x40 }
      - { series: 'poolsync_problems{pod="a",reason="NotAdvertised"}', values: 1x45 }
    alert_rule_test:
      - { alertname: PoolsyncSpeakerConfigInvalid, eval_time: 3m, exp_alerts: [] }
      - alertname: PoolsyncSpeakerConfigInvalid
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, reason: SpeakerConfigInvalid }
            exp_annotations:
              summary: "MetalLB's speakers reject their config, so no new block is announced. Run poolsync status."
      - { alertname: PoolsyncPoolNotAnnounced, eval_time: 8m, exp_alerts: [] }
      - alertname: PoolsyncPoolNotAnnounced
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, reason: NotAdvertised }
            exp_annotations:
              summary: 'MetalLB brings no traffic to a pool in use (NotAdvertised). Run poolsync status.'
      - { alertname: PoolsyncProblem, eval_time: 40m, exp_alerts: [] }

  - name: one overwrite fires for an hour
    interval: 1m
    input_series:
      - { series: 'poolsync_restores_total{pool="lan"}', values: 0x5 1x90 }
    alert_rule_test:
      - { alertname: PoolsyncPoolOverwritten, eval_time: 4m, exp_alerts: [] }
      - alertname: PoolsyncPoolOverwritten
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, pool: lan }
            exp_annotations:
              summary: 'Something removed entries from pool lan, which can renumber Services. Find what applies it.'
      - { alertname: PoolsyncPoolOverwritten, eval_time: 80m, exp_alerts: [] }

  - name: churn, but not growth
    interval: 1m
    input_series:
      - { series: 'poolsync_orders_total{pool="busy"}', values: 0+1x20 }
      - { series: 'poolsync_releases_total{pool="busy"}', values: 0+1x20 }
      - { series: 'poolsync_orders_total{pool="growing"}', values: 0+1x20 }
      - { series: 'poolsync_releases_total{pool="growing"}', values: 0x20 }
    alert_rule_test:
      - alertname: PoolsyncChurn
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: info, pool: busy }
            exp_annotations:
              summary: 'Pool busy keeps ordering and releasing blocks. Raise releaseAfter or minFree.'

  - name: a Service whose address is away is named at once
    interval: 1m
    input_series:
      - series: 'poolsync_unreachable_services{pod="a", service_namespace="shop", service_name="web", reason="NoServer"}'
        values: 1x2
    alert_rule_test:
      - alertname: PoolsyncServiceUnreachable
        eval_time: 0m
        exp_alerts:
          - exp_labels: { severity: critical, service_namespace: shop, service_name: web, reason: NoServer }
            exp_annotations:
              summary: 'The address of shop/web is not at its announcer (NoServer). Run poolsync status.'

  - name: a provider runs out, going by its share or by the last few addresses
    interval: 1m
    input_series:
      - { series: 'poolsync_provider_addresses_left{provider="large",family="ipv4",pod="a"}', values: 229x10 40x30 }
      - { series: 'poolsync_provider_addresses{provider="large",family="ipv4",pod="a"}', values: 237x41 }
      - { series: 'poolsync_provider_addresses_left{provider="small",family="ipv4",pod="a"}', values: 6x10 2x30 }
      - { series: 'poolsync_provider_addresses{provider="small",family="ipv4",pod="a"}', values: 10x41 }
    alert_rule_test:
      - { alertname: PoolsyncProviderRunningOut, eval_time: 20m, exp_alerts: [] }
      - alertname: PoolsyncProviderRunningOut
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, provider: large, family: ipv4 }
            exp_annotations:
              summary: Provider large has 40 ipv4 addresses left. Add a range, or raise its maxAddresses.
          - exp_labels: { severity: warning, provider: small, family: ipv4 }
            exp_annotations:
              summary: Provider small has 2 ipv4 addresses left. Add a range, or raise its maxAddresses.
