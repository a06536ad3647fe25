# The rules for a job named fanline. docs/runbook.md has an entry for each.
groups:
  - name: fanline
    rules:
      # By path and by kind of reader, because the slow path serves too few to move the whole.
      - alert: FanlineFeedSlow
        expr: |
          histogram_quantile(0.99, sum by (job, source, following, le) (rate(fanline_feed_seconds_bucket[2m]))) > 0.6
          and sum by (job, source, following) (rate(fanline_feed_seconds_count[2m])) > 0.1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: The p99 of {{ $labels.source }} pages is over 600 ms for readers of {{ $labels.following }} accounts.
          runbook: docs/runbook.md#fanlinefeedslow

      # Age, not depth: a long queue that moves is healthy, and one stuck post is not.
      - alert: FanlineSmallLaneLate
        expr: max by (job) (fanline_fanout_oldest_pending_seconds{lane="small"}) > 60
        labels: { severity: page }
        annotations:
          summary: An ordinary post or a follow has waited over 60 s for delivery.
          runbook: docs/runbook.md#fanlinesmalllanelate

      # Scrolling past the end of a timeline is no miss.
      - alert: FanlineTimelineHitsLow
        expr: |
          sum by (job) (rate(fanline_timeline_reads_total{result="hit"}[5m]))
            / (sum by (job) (rate(fanline_timeline_reads_total{result!="past_floor"}[5m])) > 1) < 0.9
        for: 10m
        labels: { severity: page }
        annotations:
          summary: Timelines serve under 90% of the pages that they should.
          runbook: docs/runbook.md#fanlinetimelinehitslow

      # The short window ends the alert soon after the failures do.
      - alert: FanlineErrorBudgetBurning
        expr: |
          sum by (job) (rate(fanline_requests_total{kind="feed", status="5xx"}[1h]))
            / sum by (job) (rate(fanline_requests_total{kind="feed"}[1h])) > 14.4 * 0.0005
          and sum by (job) (rate(fanline_requests_total{kind="feed", status="5xx"}[5m]))
            / sum by (job) (rate(fanline_requests_total{kind="feed"}[5m])) > 14.4 * 0.0005
        for: 2m
        labels: { severity: page }
        annotations:
          summary: Feed reads fail fast enough to spend 2% of a month's budget in an hour.
          runbook: docs/runbook.md#fanlineerrorbudgetburning

      # Then the other alerts have nothing to go by.
      - alert: FanlineBlind
        expr: max by (job) (up{job="fanline"}) == 0 or max by (job) (fanline_store_up) == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: No node answers Prometheus, or none reaches its store.
          runbook: docs/runbook.md#fanlineblind

      # The best node of the region, because one node's own fault shows in its /readyz.
      - alert: FanlineRegionBehind
        expr: min by (job, region) (fanline_region_lag_seconds) > 10
        labels: { severity: page }
        annotations:
          summary: The region {{ $labels.region }} is over 10 s behind the writing region, or cannot reach it.
          runbook: docs/runbook.md#fanlineregionbehind

      - alert: FanlineWritesFailing
        expr: |
          sum by (job) (rate(fanline_commit_failures_total[2m]))
            / sum by (job) (rate(fanline_commit_seconds_count[2m])) > 0.1
        for: 3m
        labels: { severity: page }
        annotations:
          summary: Over 10% of commits fail.
          runbook: docs/runbook.md#fanlinewritesfailing

      - alert: FanlineWebhooksBehind
        expr: max by (job) (fanline_webhook_lag_seconds) > 60
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: The webhook's endpoint is over a minute behind.
          runbook: docs/runbook.md#fanlinewebhooksbehind

      - alert: FanlineRankerTimeouts
        expr: |
          sum by (job) (rate(fanline_ranker_timeouts_total[10m]))
            / sum by (job) (rate(fanline_ranker_seconds_count[10m])) > 0.01
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: Over 1% of calls to the ranker are late.
          runbook: docs/runbook.md#fanlinerankertimeouts

      - alert: FanlinePostCacheHitsLow
        expr: |
          sum by (job) (rate(fanline_cache_lookups_total{cache="posts", result="hit"}[10m]))
            / (sum by (job) (rate(fanline_cache_lookups_total{cache="posts"}[10m])) > 20) < 0.95
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: The post cache has under 95% of the posts that are read.
          runbook: docs/runbook.md#fanlinepostcachehitslow

      - alert: FanlinePulledSetGrowing
        expr: |
          max by (job) (fanline_pulled_authors)
            > 1.25 * max by (job) (fanline_pulled_authors offset 1h) + 10
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: The pulled set has grown by over a quarter in an hour.
          runbook: docs/runbook.md#fanlinepulledsetgrowing

      - alert: FanlineFeedDiffers
        expr: sum by (job) (increase(fanline_feed_checks_total{result="different"}[1h])) > 0
        labels: { severity: ticket }
        annotations:
          summary: A precomputed page differed from the merged one.
          runbook: docs/runbook.md#fanlinefeeddiffers
