groups:
  - name: gaitway
    rules:
      # A stopped container loses its name, so its target vanishes and `up` never reads 0.
      - alert: ServiceDown
        expr: >-
          label_replace(absent(up{job="api"} == 1), "job", "api", "", "")
          or label_replace(absent(up{job="worker"} == 1), "job", "worker", "", "")
          or label_replace(absent(up{job="triton"} == 1), "job", "triton", "", "")
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No {{ $labels.job }} answers. See: docker compose logs {{ $labels.job }}"

      - alert: PartDown
        expr: min by (part) (gaitway_part_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The part '{{ $labels.part }}' fails. See: docker compose exec worker gaitway doctor"

      - alert: ErasureOverdue
        expr: max(gaitway_overdue_erasures) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} erasures are overdue. Check the workers and the parts, and tell the steward."

      - alert: QueueStuck
        expr: max by (lane) (gaitway_queue_age_seconds) > 1800
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A {{ $labels.lane }} job has waited for over 30 minutes. Check the workers, or add some."

      # A counter first appears at 1, which increase() does not count.
      - alert: ServiceFault
        expr: >-
          count by (code) (
            increase(gaitway_refusals_total{code=~"disk_full|internal_error|worker_lost"}[15m]) > 0
            or (
              gaitway_refusals_total{code=~"disk_full|internal_error|worker_lost"}
              unless gaitway_refusals_total offset 15m
            )
          )
        labels: { severity: critical }
        annotations:
          summary: "A call or job failed with {{ $labels.code }}. See: docker compose logs api worker"

      - alert: ServerErrors
        expr: >-
          sum(rate(gaitway_requests_total{status=~"5..", route!="/readyz"}[5m]))
          / sum(rate(gaitway_requests_total{route!~"/healthz|/readyz|/metrics"}[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of calls fail on the service's side. See the refusals by code."

      - alert: KeysRefused
        expr: sum(increase(gaitway_refusals_total{code=~"unauthorized|forbidden"}[10m])) > 100
        labels: { severity: warning }
        annotations:
          summary: "Over 100 calls in 10 minutes had a wrong key or role. See: gaitway audit list"
