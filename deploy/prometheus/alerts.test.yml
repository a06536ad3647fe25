# promtool test rules deploy/prometheus/alerts.test.yml
# A check without exp_alerts expects silence.
rule_files: [alerts.yml, cassandra-alerts.yml]

tests:
  - name: a slow path pages after five minutes, however few it serves
    interval: 1m
    input_series:
      - { series: 'fanline_feed_seconds_bucket{job="fanline", source="precomputed", following="0-99", le="0.6"}', values: 0+99500x20 }
      - { series: 'fanline_feed_seconds_bucket{job="fanline", source="precomputed", following="0-99", le="1"}', values: 0+100000x20 }
      - { series: 'fanline_feed_seconds_bucket{job="fanline", source="precomputed", following="0-99", le="+Inf"}', values: 0+100000x20 }
      - { series: 'fanline_feed_seconds_count{job="fanline", source="precomputed", following="0-99"}', values: 0+100000x20 }
      - { series: 'fanline_feed_seconds_bucket{job="fanline", source="merged", following="2000+", le="0.6"}', values: 0+98x20 }
      - { series: 'fanline_feed_seconds_bucket{job="fanline", source="merged", following="2000+", le="1"}', values: 0+100x20 }
      - { series: 'fanline_feed_seconds_bucket{job="fanline", source="merged", following="2000+", le="+Inf"}', values: 0+100x20 }
      - { series: 'fanline_feed_seconds_count{job="fanline", source="merged", following="2000+"}', values: 0+100x20 }
      - { series: 'fanline_feed_seconds_bucket{job="fanline", source="merged", following="0-99", le="0.6"}', values: 0+0x20 }
      - { series: 'fanline_feed_seconds_bucket{job="fanline", source="merged", following="0-99", le="1"}', values: 0+1x20 }
      - { series: 'fanline_feed_seconds_bucket{job="fanline", source="merged", following="0-99", le="+Inf"}', values: 0+1x20 }
      - { series: 'fanline_feed_seconds_count{job="fanline", source="merged", following="0-99"}', values: 0+1x20 }
    alert_rule_test:
      - { alertname: FanlineFeedSlow, eval_time: 5m }
      - alertname: FanlineFeedSlow
        eval_time: 7m
        exp_alerts:
          - exp_labels: { job: fanline, severity: page, source: merged, following: 2000+ }
            exp_annotations:
              summary: The p99 of merged pages is over 600 ms for readers of 2000+ accounts.
              runbook: docs/runbook.md#fanlinefeedslow

  - name: only the small lane pages, and only past a minute
    interval: 1m
    input_series:
      - { series: 'fanline_fanout_oldest_pending_seconds{job="fanline", lane="small"}', values: 0 60 61 0 }
      - { series: 'fanline_fanout_oldest_pending_seconds{job="fanline", lane="large"}', values: 900x3 }
    alert_rule_test:
      - { alertname: FanlineSmallLaneLate, eval_time: 1m }
      - alertname: FanlineSmallLaneLate
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: fanline, severity: page }
            exp_annotations:
              summary: An ordinary post or a follow has waited over 60 s for delivery.
              runbook: docs/runbook.md#fanlinesmalllanelate
      - { alertname: FanlineSmallLaneLate, eval_time: 3m }

  - name: timeline hits fall from 91% to 89%, beside much deep scrolling
    interval: 1m
    input_series:
      - { series: 'fanline_timeline_reads_total{job="fanline", result="hit"}', values: 0+910x20 19090+890x20 }
      - { series: 'fanline_timeline_reads_total{job="fanline", result="missing"}', values: 0+90x20 1910+110x20 }
      - { series: 'fanline_timeline_reads_total{job="fanline", result="past_floor"}', values: 0+5000x41 }
    alert_rule_test:
      - { alertname: FanlineTimelineHitsLow, eval_time: 20m }
      - alertname: FanlineTimelineHitsLow
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: fanline, severity: page }
            exp_annotations:
              summary: Timelines serve under 90% of the pages that they should.
              runbook: docs/runbook.md#fanlinetimelinehitslow

  - name: a few cold readers of a quiet server are no alarm
    interval: 1m
    input_series:
      - { series: 'fanline_timeline_reads_total{job="fanline", result="hit"}', values: 0+5x50 }
      - { series: 'fanline_timeline_reads_total{job="fanline", result="missing"}', values: 0+5x50 }
      - { series: 'fanline_cache_lookups_total{job="fanline", cache="posts", result="hit"}', values: 0+100x50 }
      - { series: 'fanline_cache_lookups_total{job="fanline", cache="posts", result="miss"}', values: 0+100x50 }
    alert_rule_test:
      - { alertname: FanlineTimelineHitsLow, eval_time: 50m }
      - { alertname: FanlinePostCacheHitsLow, eval_time: 50m }

  - name: 0.7% of reads fail, then 1%, then none
    interval: 1m
    input_series:
      - { series: 'fanline_requests_total{job="fanline", kind="feed", status="2xx"}', values: 0+10000x130 }
      - { series: 'fanline_requests_total{job="fanline", kind="feed", status="5xx"}', values: 0+70x60 4300+100x59 10200+0x10 }
      - { series: 'fanline_requests_total{job="fanline", kind="write", status="5xx"}', values: 0+10000x130 }
    alert_rule_test:
      - { alertname: FanlineErrorBudgetBurning, eval_time: 60m }
      - alertname: FanlineErrorBudgetBurning
        eval_time: 120m
        exp_alerts:
          - exp_labels: { job: fanline, severity: page }
            exp_annotations:
              summary: Feed reads fail fast enough to spend 2% of a month's budget in an hour.
              runbook: docs/runbook.md#fanlineerrorbudgetburning
      - { alertname: FanlineErrorBudgetBurning, eval_time: 126m }

  - name: one node goes down, and then the other
    interval: 1m
    input_series:
      - { series: 'up{job="fanline", instance="a"}', values: 0x10 }
      - { series: 'up{job="fanline", instance="b"}', values: 1x4 0x5 }
    alert_rule_test:
      - { alertname: FanlineBlind, eval_time: 4m }
      - alertname: FanlineBlind
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: fanline, severity: page }
            exp_annotations:
              summary: No node answers Prometheus, or none reaches its store.
              runbook: docs/runbook.md#fanlineblind

  - name: the store goes away
    interval: 1m
    input_series:
      - { series: 'fanline_store_up{job="fanline"}', values: 1x4 0x5 }
    alert_rule_test:
      - { alertname: FanlineBlind, eval_time: 4m }
      - alertname: FanlineBlind
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: fanline, severity: page }
            exp_annotations:
              summary: No node answers Prometheus, or none reaches its store.
              runbook: docs/runbook.md#fanlineblind

  - name: one commit fails, and later all do
    interval: 1m
    input_series:
      - { series: 'fanline_commit_seconds_count{job="fanline"}', values: 0+60x20 }
      - { series: 'fanline_commit_failures_total{job="fanline"}', values: 0 1x9 61+60x9 }
    alert_rule_test:
      - { alertname: FanlineWritesFailing, eval_time: 10m }
      - alertname: FanlineWritesFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: fanline, severity: page }
            exp_annotations:
              summary: Over 10% of commits fail.
              runbook: docs/runbook.md#fanlinewritesfailing

  - name: ranker timeouts rise from 0.9% to 1.1%
    interval: 1m
    input_series:
      - { series: 'fanline_ranker_seconds_count{job="fanline"}', values: 0+1000x60 }
      - { series: 'fanline_ranker_timeouts_total{job="fanline"}', values: 0+9x30 281+11x29 }
    alert_rule_test:
      - { alertname: FanlineRankerTimeouts, eval_time: 30m }
      - alertname: FanlineRankerTimeouts
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: fanline, severity: ticket }
            exp_annotations:
              summary: Over 1% of calls to the ranker are late.
              runbook: docs/runbook.md#fanlinerankertimeouts

  - name: post cache hits fall from 96% to 94%
    interval: 1m
    input_series:
      - { series: 'fanline_cache_lookups_total{job="fanline", cache="posts", result="hit"}', values: 0+9600x50 489400+9400x49 }
      - { series: 'fanline_cache_lookups_total{job="fanline", cache="posts", result="miss"}', values: 0+400x50 20600+600x49 }
      - { series: 'fanline_cache_lookups_total{job="fanline", cache="likes", result="miss"}', values: 0+9000x100 }
    alert_rule_test:
      - { alertname: FanlinePostCacheHitsLow, eval_time: 50m }
      - alertname: FanlinePostCacheHitsLow
        eval_time: 95m
        exp_alerts:
          - exp_labels: { job: fanline, severity: ticket }
            exp_annotations:
              summary: The post cache has under 95% of the posts that are read.
              runbook: docs/runbook.md#fanlinepostcachehitslow

  - name: the pulled set grows by a fifth, and later by a half
    interval: 1m
    input_series:
      - { series: 'fanline_pulled_authors{job="fanline"}', values: 1000x60 1200x69 1800x80 }
    alert_rule_test:
      - { alertname: FanlinePulledSetGrowing, eval_time: 100m }
      - alertname: FanlinePulledSetGrowing
        eval_time: 145m
        exp_alerts:
          - exp_labels: { job: fanline, severity: ticket }
            exp_annotations:
              summary: The pulled set has grown by over a quarter in an hour.
              runbook: docs/runbook.md#fanlinepulledsetgrowing
      - { alertname: FanlinePulledSetGrowing, eval_time: 200m }

  - name: a page differs once
    interval: 1m
    input_series:
      - { series: 'fanline_feed_checks_total{job="fanline", result="equal"}', values: 0+12x70 }
      - { series: 'fanline_feed_checks_total{job="fanline", result="different"}', values: 0x4 1x65 }
    alert_rule_test:
      - { alertname: FanlineFeedDiffers, eval_time: 4m }
      - alertname: FanlineFeedDiffers
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: fanline, severity: ticket }
            exp_annotations:
              summary: A precomputed page differed from the merged one.
              runbook: docs/runbook.md#fanlinefeeddiffers
      - { alertname: FanlineFeedDiffers, eval_time: 70m }

  - name: the applier falls behind
    interval: 1m
    input_series:
      - { series: 'fanline_applier_lag_seconds{job="fanline"}', values: 0.1x5 30x10 }
    alert_rule_test:
      - { alertname: FanlineApplierBehind, eval_time: 9m }
      - alertname: FanlineApplierBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: { job: fanline, severity: ticket }
            exp_annotations:
              summary: Cassandra is over 10 s behind the log.
              runbook: docs/runbook.md#fanlineapplierbehind

  - name: the overlay fills
    interval: 1m
    input_series:
      - { series: 'fanline_overlay_bytes{job="fanline"}', values: 40x5 60x10 }
      - { series: 'fanline_overlay_budget_bytes{job="fanline"}', values: 100x16 }
    alert_rule_test:
      - { alertname: FanlineOverlayFilling, eval_time: 5m }
      - alertname: FanlineOverlayFilling
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: fanline, severity: page }
            exp_annotations:
              summary: The overlay is over half full, and writes are refused when it is full.
              runbook: docs/runbook.md#fanlineoverlayfilling

  - name: one node is cut off, and later nobody renews the lease
    interval: 1m
    input_series:
      - { series: 'fanline_writer_lease_age_seconds{job="fanline", instance="a"}', values: 0.3x5 60x10 }
      - { series: 'fanline_writer_lease_age_seconds{job="fanline", instance="b"}', values: 60x16 }
    alert_rule_test:
      - { alertname: FanlineNoWriter, eval_time: 5m }
      - alertname: FanlineNoWriter
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: fanline, severity: page }
            exp_annotations:
              summary: No node holds the writer's lease.
              runbook: docs/runbook.md#fanlinenowriter

  - name: a setting is made unsafe
    interval: 1m
    input_series:
      - { series: 'fanline_store_unsafe_setting{job="fanline"}', values: 0x5 1x5 }
    alert_rule_test:
      - { alertname: FanlineStoreUnsafe, eval_time: 5m }
      - alertname: FanlineStoreUnsafe
        eval_time: 7m
        exp_alerts:
          - exp_labels: { job: fanline, severity: page }
            exp_annotations:
              summary: Writes are refused, because a server could lose them.
              runbook: docs/runbook.md#fanlinestoreunsafe

  - name: one node of a region falls behind, and later all of them
    interval: 1m
    input_series:
      - { series: 'fanline_region_lag_seconds{job="fanline", region="east", instance="a"}', values: 0x10 }
      - { series: 'fanline_region_lag_seconds{job="fanline", region="west", instance="b"}', values: 0.2x5 30x5 }
      - { series: 'fanline_region_lag_seconds{job="fanline", region="west", instance="c"}', values: 30x10 }
    alert_rule_test:
      - { alertname: FanlineRegionBehind, eval_time: 5m }
      - alertname: FanlineRegionBehind
        eval_time: 7m
        exp_alerts:
          - exp_labels: { job: fanline, region: west, severity: page }
            exp_annotations:
              summary: The region west is over 10 s behind the writing region, or cannot reach it.
              runbook: docs/runbook.md#fanlineregionbehind

  - name: the webhook's endpoint is down for a moment, and later for good
    interval: 1m
    input_series:
      - { series: 'fanline_webhook_lag_seconds{job="fanline", instance="a"}', values: 0 70 130 0 0 70+60x10 }
    alert_rule_test:
      - { alertname: FanlineWebhooksBehind, eval_time: 9m }
      - alertname: FanlineWebhooksBehind
        eval_time: 11m
        exp_alerts:
          - exp_labels: { job: fanline, severity: ticket }
            exp_annotations:
              summary: The webhook's endpoint is over a minute behind.
              runbook: docs/runbook.md#fanlinewebhooksbehind
