# Prometheus alert rules for kueuewatch. Test them with `promtool test rules alerts.test.yml`.
groups:
  # Load this group everywhere: a daemon that is down, or cannot deliver, cannot tell you so itself.
  - name: kueuewatch-health
    rules:
      - alert: KueuewatchDown
        expr: up{job=~".*kueuewatch.*"} == 0 or absent(up{job=~".*kueuewatch.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape kueuewatch, so leaks and churn may go unseen.
      - alert: KueuewatchSourceProblem
        expr: kueuewatch_source_problem == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.source }} source of cluster {{ $labels.cluster }} is {{ $labels.problem }}.
      - alert: KueuewatchReceiverFailing
        expr: kueuewatch_receiver_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: kueuewatch cannot deliver alerts to {{ $labels.receiver }}.
      - alert: KueuewatchReceiverBehind
        expr: kueuewatch_receiver_behind == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Alerts reach {{ $labels.receiver }} late, because it takes them too slowly.
      - alert: KueuewatchClusterBehind
        expr: kueuewatch_cluster_behind == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: kueuewatch does not keep up with the records of cluster {{ $labels.cluster }}.
      - alert: KueuewatchApiServerSilent
        expr: kueuewatch_api_server_silent == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The API server {{ $labels.lease }} of cluster {{ $labels.cluster }} sends no audit records.
      - alert: KueuewatchStoreFailing
        expr: kueuewatch_store_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: kueuewatch cannot write its state, and refuses audit batches. Is its disk full?
      - alert: KueuewatchReloadFailed
        expr: kueuewatch_config_last_reload_successful == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: kueuewatch refused its new configuration and keeps the old one. `kueuewatch check` says why.

  # Leave this group out if the daemon itself sends to Alertmanager, or each finding will alert twice.
  - name: kueuewatch-findings
    rules:
      # While a Kueue outage alerts, the findings that it explains do not. If a team's receiver does not get the outage,
      # remove the `unless`, or that team will hear nothing of its stuck jobs.
      - alert: KueuewatchFinding
        expr: |
          max without (job, instance, pod, explained) (
            kueuewatch_finding_info{confidence="confirmed", severity!="info", ignored=""}
            unless (
              kueuewatch_finding_info{explained="true"}
              and on (cluster) kueuewatch_finding_info{confidence="confirmed", cause="controller", ignored=""}
            )
          )
        annotations:
          summary: >-
            {{ $labels.kind }}/{{ $labels.cause }} on {{ $labels.owner_kind }}
            {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }} in cluster {{ $labels.cluster }}.
      - alert: KueuewatchFindingsOmitted
        expr: kueuewatch_finding_series_omitted > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} more findings fire than have a series of their own. The page lists them all."
