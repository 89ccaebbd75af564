apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kueuewatch.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "kueuewatch.config" . | nindent 4 }}
