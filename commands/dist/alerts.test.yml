# promtool test rules alerts.test.yml
# In each test, the series with 0 or a in its labels has the fault, and that with 1 or b does not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'rota_up{shard="0"}', values: 0x20 }
      - { series: 'rota_up{shard="1"}', values: 1x20 }
    alert_rule_test:
      - alertname: RotaDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, shard: "0" }
            exp_annotations:
              summary: The process or one of its shards is not running.
  - interval: 1m
    input_series:
      - { series: 'rota_healthy{shard="0"}', values: 0x20 }
      - { series: 'rota_healthy{shard="1"}', values: 1x20 }
    alert_rule_test:
      - alertname: RotaStalled
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, shard: "0" }
            exp_annotations:
              summary: This node cannot serve its clients. The last error in its log says why.
  - interval: 1m
    input_series:
      - { series: 'rota_linked_weight{shard="0"}', values: 2x20 }
      - { series: 'rota_linked_weight{shard="1"}', values: 3x20 }
      - { series: 'rota_quorum_weight{shard="0"}', values: 3x20 }
      - { series: 'rota_quorum_weight{shard="1"}', values: 3x20 }
    alert_rule_test:
      - alertname: RotaNoQuorum
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, shard: "0" }
            exp_annotations:
              summary: The validators that this node can reach are not a quorum.
  - interval: 1m
    input_series:
      - { series: 'rota_signing{shard="0"}', values: 0x20 }
      - { series: 'rota_signing{shard="1"}', values: 0x20 }
      - { series: 'rota_member{shard="0"}', values: 1x20 }
      - { series: 'rota_member{shard="1"}', values: 0x20 }
    alert_rule_test:
      - alertname: RotaNotSigning
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, shard: "0" }
            exp_annotations:
              summary: This validator signs nothing. Look for waiting_to_sign in its log.
  - interval: 1m
    input_series:
      - { series: 'rota_events_total{shard="0",event="equivocation"}', values: 0x5 1x15 }
      - { series: 'rota_events_total{shard="1",event="equivocation"}', values: 0x20 }
    alert_rule_test:
      - alertname: RotaEquivocation
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, shard: "0", event: equivocation }
            exp_annotations:
              summary: A validator signed two blocks for one view. The log holds the proof.
  - interval: 1m
    input_series:
      - { series: 'rota_events_total{shard="0",event="unknown_signature"}', values: 0x5 1x15 }
      - { series: 'rota_events_total{shard="1",event="unknown_signature"}', values: 0x20 }
    alert_rule_test:
      - alertname: RotaUnknownSignature
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, shard: "0", event: unknown_signature }
            exp_annotations:
              summary: This validator's data is an old copy, or its key runs twice.
  - interval: 1m
    input_series:
      - { series: 'rota_suspended{shard="0"}', values: 1x20 }
      - { series: 'rota_suspended{shard="1"}', values: 0x8 1x12 }
    alert_rule_test:
      - alertname: RotaSuspended
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0" }
            exp_annotations:
              summary: This validator is suspended as leader.
  - interval: 1m
    input_series:
      - { series: 'rota_validator_connected{shard="0"}', values: 0x20 }
      - { series: 'rota_validator_connected{shard="1"}', values: 0x8 1x12 }
    alert_rule_test:
      - alertname: RotaValidatorUnreachable
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0" }
            exp_annotations:
              summary: There is no link to a validator.
  - interval: 1m
    input_series:
      - { series: 'rota_catching_up{shard="0"}', values: 1x20 }
      - { series: 'rota_catching_up{shard="1"}', values: 1x5 0x15 }
    alert_rule_test:
      - alertname: RotaBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0" }
            exp_annotations:
              summary: This node has been catching up for ten minutes.
  - interval: 1m
    input_series:
      - { series: 'rota_events_total{shard="0",event="proposal_missed"}', values: 0+2x20 }
      - { series: 'rota_events_total{shard="1",event="proposal_missed"}', values: 0x5 3x15 }
    alert_rule_test:
      - alertname: RotaMissedTurns
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0", event: proposal_missed }
            exp_annotations:
              summary: A validator keeps missing its turns.
  - interval: 1m
    input_series:
      - { series: 'rota_events_total{shard="0",event="slow_disk"}', values: 0+6x20 }
      - { series: 'rota_events_total{shard="1",event="slow_disk"}', values: 0x9 1x11 }
    alert_rule_test:
      - alertname: RotaSlowDisk
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0", event: slow_disk }
            exp_annotations:
              summary: Syncs take over a quarter of view_timeout.
  - interval: 1m
    input_series:
      - { series: 'rota_events_total{shard="0",event="slow_application"}', values: 0+6x20 }
      - { series: 'rota_events_total{shard="1",event="slow_application"}', values: 0x9 1x11 }
    alert_rule_test:
      - alertname: RotaSlowApplication
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0", event: slow_application }
            exp_annotations:
              summary: Committed blocks wait for the application.
  - interval: 1m
    input_series:
      - { series: 'rota_events_total{shard="0",event="wrong_clock"}', values: 0+6x20 }
      - { series: 'rota_events_total{shard="1",event="wrong_clock"}', values: 0x9 1x11 }
    alert_rule_test:
      - alertname: RotaWrongClock
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0", event: wrong_clock }
            exp_annotations:
              summary: This node's clock is far from its peers' clocks.
  - interval: 1m
    input_series:
      - { series: 'rota_events_total{shard="0",event="timeout_too_short"}', values: 0+6x20 }
      - { series: 'rota_events_total{shard="1",event="timeout_too_short"}', values: 0x9 1x11 }
    alert_rule_test:
      - alertname: RotaTimeoutTooShort
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0", event: timeout_too_short }
            exp_annotations:
              summary: view_timeout is too short for this network.
  - interval: 1m
    input_series:
      - { series: 'rota_link_loss_ratio{validator="a"}', values: 0.05x20 }
      - { series: 'rota_link_loss_ratio{validator="b"}', values: 0.01x20 }
    alert_rule_test:
      - alertname: RotaLinkLossy
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, validator: a }
            exp_annotations:
              summary: The link to a validator loses over 3% of its packets.
  - interval: 1m
    input_series:
      - { series: 'rota_link_queued_bytes{validator="a"}', values: 4000000x20 }
      - { series: 'rota_link_bytes_per_second{validator="a"}', values: 500000x20 }
      - { series: 'rota_link_queued_bytes{validator="b"}', values: 4000000x20 }
      - { series: 'rota_link_bytes_per_second{validator="b"}', values: 20000000x20 }
      - { series: 'rota_link_queued_bytes{validator="c"}', values: 900x20 }
      - { series: 'rota_link_bytes_per_second{validator="c"}', values: 300x20 }
    alert_rule_test:
      - alertname: RotaLinkBackedUp
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, validator: a }
            exp_annotations:
              summary: Over a second's worth of data waits for the link to a validator.
  - interval: 1m
    input_series:
      - { series: 'rota_disk_free_bytes{shard="0"}', values: 900-5x40 }
      - { series: 'rota_disk_free_bytes{shard="1"}', values: 900-1x40 }
      - { series: 'rota_disk_free_bytes{shard="2"}', values: 90x40 }
      - { series: 'rota_disk_size_bytes{shard="0"}', values: 1000x40 }
      - { series: 'rota_disk_size_bytes{shard="1"}', values: 1000x40 }
      - { series: 'rota_disk_size_bytes{shard="2"}', values: 1000x40 }
    alert_rule_test:
      - alertname: RotaDiskFilling
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0" }
            exp_annotations:
              summary: The disk is over 90% full, or will be full within six hours.
          - exp_labels: { severity: warning, shard: "2" }
            exp_annotations:
              summary: The disk is over 90% full, or will be full within six hours.
  - interval: 1m
    input_series:
      - { series: 'rota_http_responses_total{instance="a",kind="write",code="200"}', values: 0+80x20 }
      - { series: 'rota_http_responses_total{instance="a",kind="write",code="429"}', values: 0+20x20 }
      - { series: 'rota_http_responses_total{instance="b",kind="write",code="200"}', values: 0+99x20 }
      - { series: 'rota_http_responses_total{instance="b",kind="write",code="429"}', values: 0+1x20 }
    alert_rule_test:
      - alertname: RotaRefusingWrites
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, kind: write }
            exp_annotations:
              summary: Over a tenth of writes are refused or get no answer in time.
  - interval: 1m
    input_series:
      - { series: 'rota_events_total{event="results_differ",shard="0"}', values: 0+6x20 }
      - { series: 'rota_events_total{event="results_differ",shard="1"}', values: 0x20 }
    alert_rule_test:
      - alertname: RotaResultsDiffer
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, event: results_differ, shard: "0" }
            exp_annotations:
              summary: This node's execution results differ from those of a third of the weight or more.
  - interval: 1m
    input_series:
      - { series: 'rota_events_total{event="signer_failed",shard="0"}', values: 0+6x20 }
      - { series: 'rota_events_total{event="signer_failed",shard="1"}', values: 0x10 1x10 }
    alert_rule_test:
      - alertname: RotaSignerFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, event: signer_failed, shard: "0" }
            exp_annotations:
              summary: The remote signer is out of reach, or refuses to sign.
  - interval: 1m
    input_series:
      - { series: 'rota_events_total{event="record_damaged",shard="0"}', values: 0x5 1x90 }
      - { series: 'rota_events_total{event="record_damaged",shard="1"}', values: 0x95 }
      - { series: 'rota_storage_events_total{event="sector_restored"}', values: 1x95 }
      - { series: 'rota_storage_events_total{event="state_damaged"}', values: 0x5 1x90 }
      - { series: 'rota_storage_events_total{event="scrub_failed"}', values: 0x95 }
      - { series: 'rota_storage_events_total{event="snapshot_waiting"}', values: 0+1x95 }
    alert_rule_test:
      - alertname: RotaDamage
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, event: record_damaged, shard: "0" }
            exp_annotations:
              summary: This node has found damage in its data. Check its disk.
          - exp_labels: { severity: warning, event: sector_restored }
            exp_annotations:
              summary: This node has found damage in its data. Check its disk.
          - exp_labels: { severity: warning, event: state_damaged }
            exp_annotations:
              summary: This node has found damage in its data. Check its disk.
      - alertname: RotaDamage
        eval_time: 80m
        exp_alerts: []
  - interval: 1m
    input_series:
      - { series: 'rota_change_waiting{shard="0"}', values: 1x20 }
      - { series: 'rota_change_waiting{shard="1"}', values: 0x10 1x10 }
    alert_rule_test:
      - alertname: RotaChangeWaiting
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0" }
            exp_annotations:
              summary: A change of committee has waited for ten minutes.
  - interval: 1m
    input_series:
      - { series: 'rota_events_total{event="snapshot_failed",shard="0"}', values: 0x5 1x15 }
      - { series: 'rota_events_total{event="snapshot_failed",shard="1"}', values: 0x20 }
      - { series: 'rota_storage_events_total{event="pruning_blocked"}', values: 0x5 1x15 }
    alert_rule_test:
      - alertname: RotaSnapshotFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, event: snapshot_failed, shard: "0" }
            exp_annotations:
              summary: Snapshots or pruning fail, so the disk may fill.
          - exp_labels: { severity: warning, event: pruning_blocked }
            exp_annotations:
              summary: Snapshots or pruning fail, so the disk may fill.
