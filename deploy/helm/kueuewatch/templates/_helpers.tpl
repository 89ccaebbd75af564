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

{{/* Not empty if a flag or a variable gives the daemon TLS or credentials. */}}
{{- define "kueuewatch.securedByFlags" -}}
{{- $given := list .Values.extraArgs .Values.extraEnv | toJson | lower -}}
{{- if regexMatch "(--|kueuewatch_)(tls.cert|client.ca|write.token|read.token).file" $given }}true{{ end -}}
{{- end -}}

{{/* The `access` section. It is open for reading only while the user has set up nothing, and not a default that Helm
would merge into whatever the user adds. */}}
{{- define "kueuewatch.access" -}}
{{- $access := .Values.config.access | default dict -}}
{{- if or $access.tls $access.writers $access.readers (include "kueuewatch.securedByFlags" .) -}}
{{- toYaml $access -}}
{{- else -}}
{{- dict "allowInsecure" (dig "allowInsecure" true $access) "readers" (list (dict "anonymous" true)) | toYaml -}}
{{- end -}}
{{- end -}}

{{- define "kueuewatch.config" -}}
{{- $ours := dict "listen" "0.0.0.0:9797" "stateDir" "/var/lib/kueuewatch/state" -}}
{{- $_ := set $ours "access" (include "kueuewatch.access" . | fromYaml) -}}
{{- merge $ours (omit .Values.config "access") | toYaml -}}
{{- end -}}
