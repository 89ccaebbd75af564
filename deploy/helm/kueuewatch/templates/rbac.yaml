{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "kueuewatch.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kueuewatch.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if and .Values.rbac.create (include "kueuewatch.watches" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kueuewatch.name" . }}
  labels:
    {{- include "kueuewatch.labels" . | nindent 4 }}
rules:
  {{- range concat (.Files.Get "resources.yaml" | fromYamlArray) .Values.rbac.extraResources }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    {{- with .resourceNames }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "kueuewatch.name" . }}
  labels:
    {{- include "kueuewatch.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "kueuewatch.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "kueuewatch.serviceAccount" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
