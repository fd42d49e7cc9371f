# Alert rules for Prometheus. They expect the scrape job to be called `rota`.
groups:
  - name: rota
    rules:
      - alert: RotaDown
        expr: up{job="rota"} == 0 or rota_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The process or one of its shards is not running.
      - alert: RotaStalled
        expr: rota_healthy == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: This node cannot serve its clients. The last error in its log says why.
      - alert: RotaNoQuorum
        expr: rota_linked_weight < rota_quorum_weight
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The validators that this node can reach are not a quorum.
      - alert: RotaNotSigning
        expr: rota_signing == 0 and rota_member == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: This validator signs nothing. Look for waiting_to_sign in its log.
      - alert: RotaEquivocation
        expr: rota_events_total{event="equivocation"} > 0
        labels: { severity: critical }
        annotations:
          summary: A validator signed two blocks for one view. The log holds the proof.
      - alert: RotaUnknownSignature
        expr: rota_events_total{event="unknown_signature"} > 0
        labels: { severity: critical }
        annotations:
          summary: This validator's data is an old copy, or its key runs twice.
      - alert: RotaResultsDiffer
        expr: increase(rota_events_total{event="results_differ"}[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: This node's execution results differ from those of a third of the weight or more.
      - alert: RotaSignerFailing
        expr: increase(rota_events_total{event="signer_failed"}[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The remote signer is out of reach, or refuses to sign.
      - alert: RotaSuspended
        expr: rota_suspended == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: This validator is suspended as leader.
      - alert: RotaValidatorUnreachable
        expr: rota_validator_connected == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: There is no link to a validator.
      - alert: RotaLinkLossy
        expr: avg_over_time(rota_link_loss_ratio[5m]) > 0.03
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The link to a validator loses over 3% of its packets.
      - alert: RotaLinkBackedUp
        expr: rota_link_queued_bytes > 65536 and rota_link_queued_bytes > rota_link_bytes_per_second
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over a second's worth of data waits for the link to a validator.
      - alert: RotaBehind
        expr: rota_catching_up == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: This node has been catching up for ten minutes.
      - alert: RotaMissedTurns
        expr: increase(rota_events_total{event="proposal_missed"}[10m]) > 10
        labels: { severity: warning }
        annotations:
          summary: A validator keeps missing its turns.
      - alert: RotaDiskFilling
        expr: >-
          rota_disk_free_bytes < 0.1 * rota_disk_size_bytes
          or predict_linear(rota_disk_free_bytes[1h], 6 * 3600) < 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The disk is over 90% full, or will be full within six hours.
      - alert: RotaRefusingWrites
        expr: >-
          sum without (code) (rate(rota_http_responses_total{kind="write",code=~"429|503|504"}[5m]))
          > 0.1 * sum without (code) (rate(rota_http_responses_total{kind="write"}[5m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over a tenth of writes are refused or get no answer in time.
      - alert: RotaSlowDisk
        expr: increase(rota_events_total{event="slow_disk"}[5m]) > 5
        labels: { severity: warning }
        annotations:
          summary: Syncs take over a quarter of view_timeout.
      - alert: RotaSlowApplication
        expr: increase(rota_events_total{event="slow_application"}[5m]) > 5
        labels: { severity: warning }
        annotations:
          summary: Committed blocks wait for the application.
      - alert: RotaWrongClock
        expr: increase(rota_events_total{event="wrong_clock"}[5m]) > 5
        labels: { severity: warning }
        annotations:
          summary: This node's clock is far from its peers' clocks.
      - alert: RotaTimeoutTooShort
        expr: increase(rota_events_total{event="timeout_too_short"}[5m]) > 5
        labels: { severity: warning }
        annotations:
          summary: view_timeout is too short for this network.
      # A start can find damage before the first scrape, so a new series that is above zero counts too.
      - alert: RotaDamage
        expr: >-
          increase(rota_events_total{event="record_damaged"}[1h]) > 0
          or (rota_events_total{event="record_damaged"} > 0 unless rota_events_total offset 1h)
          or increase(rota_storage_events_total{event!~"pruning_blocked|snapshot_waiting"}[1h]) > 0
          or (rota_storage_events_total{event!~"pruning_blocked|snapshot_waiting"} > 0
          unless rota_storage_events_total offset 1h)
        labels: { severity: warning }
        annotations:
          summary: This node has found damage in its data. Check its disk.
      - alert: RotaChangeWaiting
        expr: rota_change_waiting == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A change of committee has waited for ten minutes.
      - alert: RotaSnapshotFailing
        expr: >-
          increase(rota_events_total{event=~"snapshot_failed|snapshot_too_large|snapshot_unendorsed"}[2h]) > 0
          or increase(rota_storage_events_total{event=~"pruning_blocked|snapshot_waiting"}[2h]) > 0
        labels: { severity: warning }
        annotations:
          summary: Snapshots or pruning fail, so the disk may fill.
