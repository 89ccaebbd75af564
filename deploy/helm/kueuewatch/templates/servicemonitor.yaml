{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "kueuewatch.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "kueuewatch.selector" . | nindent 6 }}
  endpoints:
    # Without honorLabels, the pod's namespace would replace that of each finding.
    {{- $ours := dict "port" "web" "scheme" (include "kueuewatch.scheme" .) "honorLabels" true }}
    - {{- merge $ours (.Values.serviceMonitor.endpoint | default dict) | toYaml | nindent 6 }}
{{- end }}
