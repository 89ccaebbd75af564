# Runs the analyzer beside the API server, for a control plane of one node.
spec:
  $setElementOrder/containers:
    - name: kube-apiserver
    - name: kueuewatch
  containers:
    - name: kueuewatch
      image: kueuewatch:0.1.0
      imagePullPolicy: IfNotPresent
      args: [serve, --config=/etc/kubernetes/kueuewatch/config.yaml, --state-dir=/var/lib/kueuewatch]
      # No readiness probe: trouble here must not mark the API server's pod as unready.
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 9797, path: /healthz}
        timeoutSeconds: 5
        failureThreshold: 12
      resources:
        requests: {cpu: 50m, memory: 128Mi}
        limits: {memory: 1Gi}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - name: kueuewatch-config
          mountPath: /etc/kubernetes/kueuewatch
          readOnly: true
        - name: kueuewatch-state
          mountPath: /var/lib/kueuewatch
  volumes:
    - name: kueuewatch-config
      hostPath: {path: /etc/kubernetes/kueuewatch, type: Directory}
    - name: kueuewatch-state
      emptyDir: {}
