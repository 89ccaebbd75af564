{{- /* Makes no object. It refuses values that would be unsafe, or with which the daemon could not start. */}}
{{- if and (gt (int .Values.replicas) 1) (or (not .Values.config.kafka) (include "kueuewatch.watches" .)) }}
{{- fail "analyzers share their work only through Kafka: with more than one replica, set config.kafka, and config.watch.enabled to false" }}
{{- end }}

{{- if not (has .Release.Namespace .Values.namespacesWithoutKueueWebhooks) }}
{{- fail (printf "while Kueue is down, its webhooks would keep kueuewatch from starting in namespace %s: install it into Kueue's own namespace, or take this one out of the webhooks' namespaceSelector. Either way, the namespace must be in namespacesWithoutKueueWebhooks" .Release.Namespace) }}
{{- end }}

{{- $access := include "kueuewatch.access" . | fromYaml }}
{{- $byFlags := include "kueuewatch.securedByFlags" . }}
{{- range $access.readers }}
{{- if and .anonymous (or $access.tls $access.writers $byFlags) (not $.Values.allowAnonymousReaders) }}
{{- fail "config.access.readers has an anonymous reader beside TLS or credentials, which would publish all findings: remove it, or set allowAnonymousReaders" }}
{{- end }}
{{- end }}

{{- if not (or $access.allowInsecure $byFlags) }}
{{- if not $access.tls }}
{{- fail "config.access needs `tls`, or else `allowInsecure: true`" }}
{{- else if not (or $access.writers $access.readers $access.tls.clientCaFile) }}
{{- fail "config.access has `tls` but no credentials: add `readers` or `writers`" }}
{{- end }}
{{- end }}
