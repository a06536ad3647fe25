# The rules for nodes on Cassandra and Kafka. On other stores they never fire.
groups:
  - name: fanline-cassandra
    rules:
      - alert: FanlineApplierBehind
        expr: max by (job) (fanline_applier_lag_seconds) > 10
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Cassandra is over 10 s behind the log.
          runbook: docs/runbook.md#fanlineapplierbehind

      - alert: FanlineOverlayFilling
        expr: max by (job) (fanline_overlay_bytes / fanline_overlay_budget_bytes) > 0.5
        for: 1m
        labels: { severity: page }
        annotations:
          summary: The overlay is over half full, and writes are refused when it is full.
          runbook: docs/runbook.md#fanlineoverlayfilling

      - alert: FanlineNoWriter
        expr: min by (job) (fanline_writer_lease_age_seconds) > 5
        for: 1m
        labels: { severity: page }
        annotations:
          summary: No node holds the writer's lease.
          runbook: docs/runbook.md#fanlinenowriter

      - alert: FanlineStoreUnsafe
        expr: max by (job) (fanline_store_unsafe_setting) > 0
        labels: { severity: page }
        annotations:
          summary: Writes are refused, because a server could lose them.
          runbook: docs/runbook.md#fanlinestoreunsafe
