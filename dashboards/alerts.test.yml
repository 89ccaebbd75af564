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
              link: http://127.0.0.1:9797/#/health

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
            exp_annotations:
              summary: The audit source of cluster east is silent.
              link: http://127.0.0.1:9797/#/health
      - alertname: KueuewatchReceiverFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, receiver: chat}
            exp_annotations:
              summary: kueuewatch cannot deliver alerts to chat.
              link: http://127.0.0.1:9797/#/health
      - alertname: KueuewatchReceiverBehind
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, receiver: hook}
            exp_annotations:
              summary: Alerts reach hook late, because it takes them too slowly.
              link: http://127.0.0.1:9797/#/health
      - alertname: KueuewatchClusterBehind
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: east}
            exp_annotations:
              summary: kueuewatch does not keep up with the records of cluster east.
              link: http://127.0.0.1:9797/#/health
      - alertname: KueuewatchApiServerSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east, lease: apiserver-a}
            exp_annotations:
              summary: The API server apiserver-a of cluster east sends no audit records.
              link: http://127.0.0.1:9797/#/health
      - alertname: KueuewatchStoreFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: kueuewatch cannot write its state, and refuses audit batches. Is its disk full?
              link: http://127.0.0.1:9797/#/health
      - alertname: KueuewatchReloadFailed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: kueuewatch refused its new configuration and keeps the old one. `kueuewatch check` says why.
              link: http://127.0.0.1:9797/#/health
      - alertname: KueuewatchFindingsOmitted
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 40 more findings fire than have a series of their own. The page lists them all.
              link: http://127.0.0.1:9797/#/?state=firing

  - name: findings alert at their own severity, and an outage stands for what it explains
    interval: 1m
    input_series:
      - series: >-
          kueuewatch_finding_info{instance="a", id="a1", cluster="east", namespace="data", owner_kind="Job", owner_name="etl",
          kind="quota-leak", cause="owner-finished", severity="critical", confidence="confirmed"}
        values: 1x5
      - series: >-
          kueuewatch_finding_info{id="b2", cluster="west", owner_kind="Controller", owner_name="kueue",
          kind="stalled", cause="controller", severity="warning", confidence="confirmed"}
        values: 1x5
      - series: 'kueuewatch_finding_info{cluster="west", cause="not-removed", confidence="confirmed", explained="true"}'
        values: 1x5
      - series: >-
          kueuewatch_finding_info{id="c3", cluster="west", namespace="ml", owner_kind="Job", owner_name="train",
          kind="churn", cause="recreated", severity="warning", confidence="confirmed"}
        values: 1x5
    alert_rule_test:
      - alertname: KueuewatchFinding
        eval_time: 1m
        exp_alerts:
          - exp_labels:
              {id: a1, cluster: east, namespace: data, owner_kind: Job, owner_name: etl,
               kind: quota-leak, cause: owner-finished, severity: critical, confidence: confirmed}
            exp_annotations:
              summary: Job data/etl in cluster east has ended, but still holds quota.
              description: &more The link has the evidence, the cost so far, who is waiting, and the remedy.
              link: http://127.0.0.1:9797/#/finding/a1
              runbook_url: http://127.0.0.1:9797/#/runbook/owner-finished
          - exp_labels:
              {id: b2, cluster: west, owner_kind: Controller, owner_name: kueue,
               kind: stalled, cause: controller, severity: warning, confidence: confirmed}
            exp_annotations:
              summary: Controller kueue in cluster west has stopped working while jobs wait for it.
              description: *more
              link: http://127.0.0.1:9797/#/finding/b2
              runbook_url: http://127.0.0.1:9797/#/runbook/controller
          - exp_labels:
              {id: c3, cluster: west, namespace: ml, owner_kind: Job, owner_name: train,
               kind: churn, cause: recreated, severity: warning, confidence: confirmed}
            exp_annotations:
              summary: Job ml/train in cluster west had its Workload deleted and created again.
              description: *more
              link: http://127.0.0.1:9797/#/finding/c3
              runbook_url: http://127.0.0.1:9797/#/runbook/recreated
