{{- if (.Values.prometheusRule).enabled }}
{{- $page := (.Values.config.alerts).externalUrl | default "http://127.0.0.1:9797" | trimSuffix "/" }}
{{- $rules := .Files.Get "dashboards/alerts.yml" | replace "http://127.0.0.1:9797" $page | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "kueuewatch.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    {{- range $rules.groups }}
    {{- if or (ne .name "kueuewatch-findings") (dig "findings" true $.Values.prometheusRule) }}
    - {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- end }}
{{- end }}
