# There is no public image. Build deploy/Dockerfile, push it to your registry, and name it here.
image:
  repository: kueuewatch
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More than one needs config.kafka, and config.watch.enabled set to false.
replicas: 1

# The daemon's configuration file; see docs/configuration.md. The chart sets `listen` and `stateDir`.
config:
  cluster: default
  watch:
    enabled: true
  # While this is empty, any pod may read findings and metrics over plain HTTP, and none may post records.
  # Once it has `tls`, `writers` or `readers`, only the readers that it names may read. See docs/access.md.
  access: {}

# An anonymous reader beside `tls` or `writers` is refused without this, since the port is then likely to be published.
allowAnonymousReaders: false

# While Kueue is down, its webhooks refuse every new pod in the namespaces that they cover, and that is when kueuewatch
# is needed most. So the chart installs only into these, which Kueue leaves out by default. Add the namespace that Kueue
# runs in if it is another, or one that you have taken out of the webhooks' namespaceSelector.
namespacesWithoutKueueWebhooks: [kueue-system, kube-system]

# Names of existing Secrets. Each is mounted at /etc/kueuewatch/secrets/NAME, for the files that `config` names.
secrets: []
extraArgs: []
extraEnv: []

serviceAccount:
  create: true
  # The release's full name if empty.
  name: ""
  annotations: {}

# The role of `kueuewatch setup rbac`. It is made only while config.watch.enabled is true.
rbac:
  create: true
  # For config.ownerKinds, such as {apiGroups: [example.com], resources: [trainings]}. They get get, list and watch.
  extraResources: []

# Without it the state is in an emptyDir, and is lost with the pod.
persistence:
  enabled: true
  size: 4Gi
  storageClassName: ""

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

service:
  type: ClusterIP
  port: 9797
  annotations: {}

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  # More fields of the endpoint, such as `authorization` and `tlsConfig`.
  endpoint:
    interval: 30s

# The alert rules of dashboards/alerts.yml, for the Prometheus Operator. They link to config.alerts.externalUrl.
prometheusRule:
  enabled: false
  labels: {}
  # Set this to false if the daemon itself sends to Alertmanager, or each finding will alert twice.
  findings: true

# A ConfigMap for each Grafana dashboard, labelled for Grafana's sidecar.
dashboards:
  enabled: false
  # The release's namespace if empty.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# On OpenShift, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
