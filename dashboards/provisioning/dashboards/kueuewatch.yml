apiVersion: 1
providers:
  - name: kueuewatch
    orgId: 1
    folder: kueuewatch
    type: file
    options:
      path: /var/lib/grafana/dashboards/kueuewatch
