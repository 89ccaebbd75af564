rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy daemon, a short hiccup and findings that are suspected, ignored or info raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="kueuewatch"}', values: 1x7 0 0 1x5}
      - {series: 'up{job="other"}', values: 0x15}
      - {series: 'kueuewatch_source_problem{source="audit", problem="behind"}', values: 0x7 1 1 0x5}
      - {series: 'kueuewatch_receiver_failing{receiver="chat"}', values: 0x15}
      - {series: kueuewatch_store_failing, values: 0x15}
      - {series: kueuewatch_config_last_reload_successful, values: 1x15}
      - {series: kueuewatch_finding_series_omitted, values: 0x15}
      - {series: 'kueuewatch_finding_info{cause="no-pods", confidence="suspected"}', values: 1x15}
      - {series: 'kueuewatch_finding_info{cause="no-pods", confidence="confirmed", ignored="true"}', values: 1x15}
      - {series: 'kueuewatch_finding_info{cause="inadmissible", confidence="confirmed", severity="info"}', values: 1x15}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[15m])', eval_time: 15m, exp_samples: []}

  - name: a daemon that is no target at all is down
    interval: 1m
    alert_rule_test:
      - alertname: KueuewatchDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: &down
              summary: Prometheus cannot scrape kueuewatch, so leaks and churn may go unseen.

  - name: each fault of the daemon alerts
    interval: 1m
    input_series:
      - {series: 'up{job="kueuewatch"}', values: 0x15}
      - {series: 'kueuewatch_source_problem{cluster="east", source="audit", problem="silent"}', values: 1x15}
      - {series: 'kueuewatch_receiver_failing{receiver="chat"}', values: 1x15}
      - {series: 'kueuewatch_receiver_behind{receiver="hook"}', values: 1x15}
      - {series: 'kueuewatch_cluster_behind{cluster="east"}', values: 1x15}
      - {series: 'kueuewatch_api_server_silent{cluster="east", lease="apiserver-a"}', values: 1x15}
      - {series: kueuewatch_store_failing, values: 1x15}
      - {series: kueuewatch_config_last_reload_successful, values: 0x15}
      - {series: kueuewatch_finding_series_omitted, values: 40x15}
    alert_rule_test:
      - alertname: KueuewatchDown
        eval_time: 6m
        exp_alerts:
          - {exp_labels: {severity: critical, job: kueuewatch}, exp_annotations: *down}
      - alertname: KueuewatchSourceProblem
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east, source: audit, problem: silent}
            exp_annotations: {summary: The audit source of cluster east is silent.}
      - alertname: KueuewatchReceiverFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, receiver: chat}
            exp_annotations: {summary: kueuewatch cannot deliver alerts to chat.}
      - alertname: KueuewatchReceiverBehind
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, receiver: hook}
            exp_annotations: {summary: "Alerts reach hook late, because it takes them too slowly."}
      - alertname: KueuewatchClusterBehind
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: east}
            exp_annotations: {summary: kueuewatch does not keep up with the records of cluster east.}
      - alertname: KueuewatchApiServerSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east, lease: apiserver-a}
            exp_annotations: {summary: The API server apiserver-a of cluster east sends no audit records.}
      - alertname: KueuewatchStoreFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: kueuewatch cannot write its state, and refuses audit batches. Is its disk full?
      - alertname: KueuewatchReloadFailed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: kueuewatch refused its new configuration and keeps the old one. `kueuewatch check` says why.
      - alertname: KueuewatchFindingsOmitted
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 40 more findings fire than have a series of their own. The page lists them all.}

  - name: findings alert at their own severity, and an outage stands for what it explains
    interval: 1m
    input_series:
      - series: >-
          kueuewatch_finding_info{instance="a", cluster="east", namespace="data", owner_kind="Job", owner_name="etl",
          kind="quota-leak", cause="owner-finished", severity="critical", confidence="confirmed"}
        values: 1x5
      - series: >-
          kueuewatch_finding_info{cluster="west", owner_kind="Controller", owner_name="kueue",
          kind="stalled", cause="controller", severity="warning", confidence="confirmed"}
        values: 1x5
      - series: 'kueuewatch_finding_info{cluster="west", cause="not-removed", confidence="confirmed", explained="true"}'
        values: 1x5
      - series: >-
          kueuewatch_finding_info{cluster="west", namespace="ml", owner_kind="Job", owner_name="train",
          kind="churn", cause="recreated", severity="warning", confidence="confirmed"}
        values: 1x5
    alert_rule_test:
      - alertname: KueuewatchFinding
        eval_time: 1m
        exp_alerts:
          - exp_labels:
              {cluster: east, namespace: data, owner_kind: Job, owner_name: etl,
               kind: quota-leak, cause: owner-finished, severity: critical, confidence: confirmed}
            exp_annotations: {summary: quota-leak/owner-finished on Job data/etl in cluster east.}
          - exp_labels:
              {cluster: west, owner_kind: Controller, owner_name: kueue,
               kind: stalled, cause: controller, severity: warning, confidence: confirmed}
            exp_annotations: {summary: stalled/controller on Controller kueue in cluster west.}
          - exp_labels:
              {cluster: west, namespace: ml, owner_kind: Job, owner_name: train,
               kind: churn, cause: recreated, severity: warning, confidence: confirmed}
            exp_annotations: {summary: churn/recreated on Job ml/train in cluster west.}
