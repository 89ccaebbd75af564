{{/* At most 52 characters: a StatefulSet adds 11 to it for a label's value. */}}
{{- define "kueuewatch.name" -}}
{{- if contains .Chart.Name .Release.Name -}}
{{- .Release.Name | trunc 52 | trimSuffix "-" -}}
{{- else -}}
{{- printf "%s-%s" .Release.Name .Chart.Name | trunc 52 | trimSuffix "-" -}}
{{- end -}}
{{- end -}}

{{- define "kueuewatch.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "kueuewatch.labels" -}}
{{ include "kueuewatch.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "kueuewatch.metadata" -}}
name: {{ include "kueuewatch.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "kueuewatch.labels" . | nindent 2 }}
{{- end -}}

{{- define "kueuewatch.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "kueuewatch.name" .) -}}
{{- end -}}

{{/* Not empty if the daemon watches the cluster that it runs in. */}}
{{- define "kueuewatch.watches" -}}
{{- if (.Values.config.watch).enabled }}true{{ end -}}
{{- end -}}

{{- define "kueuewatch.scheme" -}}
{{- if (.Values.config.access).tls }}https{{ else }}http{{ end -}}
{{- end -}}

{{- define "kueuewatch.config" -}}
{{- merge (dict "listen" "0.0.0.0:9797" "stateDir" "/var/lib/kueuewatch/state") .Values.config | toYaml -}}
{{- end -}}
