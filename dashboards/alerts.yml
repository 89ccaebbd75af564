# Prometheus alert rules for kueuewatch. Test them with `promtool test rules alerts.test.yml`.
# Replace http://127.0.0.1:9797 with the address at which people open the page. The Helm chart does that for you.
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
          link: http://127.0.0.1:9797/#/health
      - alert: KueuewatchSourceProblem
        expr: kueuewatch_source_problem == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.source }} source of cluster {{ $labels.cluster }} is {{ $labels.problem }}.
          link: http://127.0.0.1:9797/#/health
      - alert: KueuewatchReceiverFailing
        expr: kueuewatch_receiver_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: kueuewatch cannot deliver alerts to {{ $labels.receiver }}.
          link: http://127.0.0.1:9797/#/health
      - alert: KueuewatchReceiverBehind
        expr: kueuewatch_receiver_behind == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Alerts reach {{ $labels.receiver }} late, because it takes them too slowly.
          link: http://127.0.0.1:9797/#/health
      - alert: KueuewatchClusterBehind
        expr: kueuewatch_cluster_behind == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: kueuewatch does not keep up with the records of cluster {{ $labels.cluster }}.
          link: http://127.0.0.1:9797/#/health
      - alert: KueuewatchApiServerSilent
        expr: kueuewatch_api_server_silent == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The API server {{ $labels.lease }} of cluster {{ $labels.cluster }} sends no audit records.
          link: http://127.0.0.1:9797/#/health
      - alert: KueuewatchStoreFailing
        expr: kueuewatch_store_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: kueuewatch cannot write its state, and refuses audit batches. Is its disk full?
          link: http://127.0.0.1:9797/#/health
      - alert: KueuewatchReloadFailed
        expr: kueuewatch_config_last_reload_successful == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: kueuewatch refused its new configuration and keeps the old one. `kueuewatch check` says why.
          link: http://127.0.0.1:9797/#/health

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
            {{ $labels.owner_kind }} {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }}
            in cluster {{ $labels.cluster }}
            {{- if eq $labels.cause "recreated" }} had its Workload deleted and created again
            {{- else if eq $labels.cause "evicted-repeatedly" }} is evicted again and again
            {{- else if eq $labels.cause "restarted-repeatedly" }} keeps losing and replacing its pods
            {{- else if eq $labels.cause "write-storm" }} is written to in a loop
            {{- else if eq $labels.cause "writes-refused" }} has writes that are refused again and again
            {{- else if eq $labels.cause "eviction-stuck" }} was evicted, but still holds quota
            {{- else if eq $labels.cause "owner-finished" }} has ended, but still holds quota
            {{- else if eq $labels.cause "owner-gone" }} is deleted, but still holds quota
            {{- else if eq $labels.cause "no-pods" }} holds quota, and has no pod
            {{- else if eq $labels.cause "pods-not-running" }} holds quota for pods that do not run
            {{- else if eq $labels.cause "partly-running" }} holds quota, and only some of its pods run
            {{- else if eq $labels.cause "inherited" }} has pods behind a copied gate that Kueue will not lift
            {{- else if eq $labels.cause "not-removed" }} is admitted, but its pods are still gated
            {{- else if eq $labels.cause "no-workload" }} has pods, but no Workload
            {{- else if eq $labels.cause "finished-workload" }} runs pods although its Workload has finished
            {{- else if eq $labels.cause "beyond-quota" }} runs more pods than it has quota for
            {{- else if eq $labels.cause "unqueued" }} runs on GPUs, and names no queue
            {{- else if eq $labels.cause "inadmissible" }} waits for something that its queue cannot give
            {{- else if eq $labels.cause "finalizer" }} has a deleted Workload that a finalizer keeps
            {{- else if eq $labels.cause "suspended" }} is suspended, with no Workload that could resume it
            {{- else if eq $labels.cause "admission" }} is not admitted, although it fits
            {{- else if eq $labels.cause "admission-check" }} holds quota behind an admission check that stays pending
            {{- else if eq $labels.cause "queue-inactive" }} is inactive while Workloads wait in it
            {{- else if eq $labels.cause "starved" }} keeps preempting others, and is not admitted
            {{- else if eq $labels.cause "controller" }} has stopped working while jobs wait for it
            {{- else }} has the finding {{ $labels.kind }}/{{ $labels.cause }}
            {{- end }}.
          description: The link has the evidence, the cost so far, who is waiting, and the remedy.
          link: http://127.0.0.1:9797/#/finding/{{ $labels.id }}
          runbook_url: http://127.0.0.1:9797/#/runbook/{{ $labels.cause }}
      - alert: KueuewatchFindingsOmitted
        expr: kueuewatch_finding_series_omitted > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} more findings fire than have a series of their own. The page lists them all."
          link: http://127.0.0.1:9797/#/?state=firing
