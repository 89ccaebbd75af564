# A kind cluster with the analyzer beside its API server. docs/deploy.md shows how to fill ./kind-files first.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: kueuewatch
nodes:
  - role: control-plane
    image: kindest/node:v1.34.0
    extraMounts:
      - hostPath: ./kind-files
        containerPath: /etc/kubernetes/kueuewatch
        readOnly: true
    kubeadmConfigPatches:
      - |
        kind: InitConfiguration
        patches:
          directory: /etc/kubernetes/kueuewatch
      - |
        kind: ClusterConfiguration
        apiServer:
          extraArgs:
            audit-policy-file: /etc/kubernetes/kueuewatch/audit-policy.yaml
            audit-webhook-config-file: /etc/kubernetes/kueuewatch/webhook.kubeconfig
            audit-webhook-batch-max-wait: 5s
          extraVolumes:
            - name: kueuewatch-audit
              hostPath: /etc/kubernetes/kueuewatch
              mountPath: /etc/kubernetes/kueuewatch
              pathType: Directory
              readOnly: true
