# Runs a forwarder beside each API server of a highly available control plane.
spec:
  $setElementOrder/containers:
    - name: kube-apiserver
    - name: kueuewatch
  containers:
    - name: kueuewatch
      image: kueuewatch:0.1.0
      imagePullPolicy: IfNotPresent
      args: [forward, --config=/etc/kubernetes/kueuewatch/config.yaml]
      # No readiness probe: trouble here must not mark the API server's pod as unready.
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 9797, path: /healthz}
        timeoutSeconds: 5
        failureThreshold: 12
      resources:
        requests: {cpu: 50m, memory: 32Mi}
        limits: {memory: 512Mi}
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
  volumes:
    - name: kueuewatch-config
      hostPath: {path: /etc/kubernetes/kueuewatch, type: Directory}
