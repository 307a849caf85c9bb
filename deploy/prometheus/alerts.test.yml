# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: the last worker vanishes, and Triton stops answering
    interval: 1m
    input_series:
      - { series: 'up{job="api", instance="a"}', values: 1x20 }
      - { series: 'up{job="api", instance="b"}', values: 0x20 }
      - { series: 'up{job="worker", instance="a"}', values: 1x5 stale }
      - { series: 'up{job="triton", instance="a"}', values: 1x10 0x10 }
    alert_rule_test:
      - { eval_time: 7m, alertname: ServiceDown }
      - eval_time: 15m
        alertname: ServiceDown
        exp_alerts:
          - exp_labels: { job: worker, severity: critical }
            exp_annotations: { summary: "No worker answers. See: docker compose logs worker" }
          - exp_labels: { job: triton, severity: critical }
            exp_annotations: { summary: "No triton answers. See: docker compose logs triton" }

  - name: a part fails for one process, and another only blinks
    interval: 1m
    input_series:
      - { series: 'gaitway_part_up{part="gallery", instance="a"}', values: 1x10 }
      - { series: 'gaitway_part_up{part="gallery", instance="b"}', values: 1x4 0x5 }
      - { series: 'gaitway_part_up{part="queue", instance="a"}', values: 1x7 0 1 1 }
    alert_rule_test:
      - { eval_time: 6m, alertname: PartDown }
      - eval_time: 8m
        alertname: PartDown
        exp_alerts:
          - exp_labels: { part: gallery, severity: critical }
            exp_annotations: { summary: "The part 'gallery' fails. See: docker compose exec worker gaitway doctor" }

  - name: every process reports the same overdue erasures
    interval: 1m
    input_series:
      - { series: 'gaitway_overdue_erasures{instance="a"}', values: 0x5 2x10 0x5 }
      - { series: 'gaitway_overdue_erasures{instance="b"}', values: 0x5 2x10 0x5 }
    alert_rule_test:
      - { eval_time: 5m, alertname: ErasureOverdue }
      - eval_time: 12m
        alertname: ErasureOverdue
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "2 erasures are overdue. Check the workers and the parts, and tell the steward." }
      - { eval_time: 18m, alertname: ErasureOverdue }

  - name: one lane is stuck
    interval: 1m
    input_series:
      - { series: 'gaitway_queue_age_seconds{lane="video"}', values: 0+60x40 }
      - { series: 'gaitway_queue_age_seconds{lane="sequence"}', values: 20x40 }
    alert_rule_test:
      - { eval_time: 30m, alertname: QueueStuck }
      - eval_time: 37m
        alertname: QueueStuck
        exp_alerts:
          - exp_labels: { lane: video, severity: warning }
            exp_annotations: { summary: "A video job has waited for over 30 minutes. Check the workers, or add some." }

  - name: the first fault counts, and so does a later one, but not a bad clip
    interval: 1m
    input_series:
      - { series: 'gaitway_refusals_total{code="disk_full"}', values: _x20 1x30 2x10 }
      - { series: 'gaitway_refusals_total{code="no_person"}', values: 0+1x60 }
    alert_rule_test:
      - { eval_time: 19m, alertname: ServiceFault }
      - eval_time: 21m
        alertname: ServiceFault
        exp_alerts: &full
          - exp_labels: { code: disk_full, severity: critical }
            exp_annotations: { summary: "A call or job failed with disk_full. See: docker compose logs api worker" }
      - { eval_time: 40m, alertname: ServiceFault }
      - { eval_time: 53m, alertname: ServiceFault, exp_alerts: *full }

  - name: health checks neither hide errors nor count as them
    interval: 1m
    input_series:
      - { series: 'gaitway_requests_total{route="/metrics", status="200"}', values: 0+100x30 }
      - { series: 'gaitway_requests_total{route="/readyz", status="503"}', values: 0+6x30 }
      - { series: 'gaitway_requests_total{route="/v1/studies", status="200"}', values: 0+9x30 }
      - { series: 'gaitway_requests_total{route="/v1/studies", status="503"}', values: 0x15 1+1x15 }
    alert_rule_test:
      - { eval_time: 15m, alertname: ServerErrors }
      - eval_time: 28m
        alertname: ServerErrors
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Over 5% of calls fail on the service's side. See the refusals by code." }

  - name: keys are refused now and then, and then in a flood
    interval: 1m
    input_series:
      - { series: 'gaitway_refusals_total{code="unauthorized"}', values: 0+1x15 50+50x10 }
    alert_rule_test:
      - { eval_time: 15m, alertname: KeysRefused }
      - eval_time: 20m
        alertname: KeysRefused
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Over 100 calls in 10 minutes had a wrong key or role. See: gaitway audit list" }
