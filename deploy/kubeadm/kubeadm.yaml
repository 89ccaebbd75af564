# What to add to the cluster's kubeadm configuration. JoinConfiguration and UpgradeConfiguration take `patches` too.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
patches:
  directory: /etc/kubernetes/kueuewatch
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
apiServer:
  extraArgs:
    - {name: audit-policy-file, value: /etc/kubernetes/kueuewatch/audit-policy.yaml}
    - {name: audit-webhook-config-file, value: /etc/kubernetes/kueuewatch/webhook.kubeconfig}
    - {name: audit-webhook-batch-max-wait, value: 5s}
  extraVolumes:
    - name: kueuewatch-audit
      hostPath: /etc/kubernetes/kueuewatch
      mountPath: /etc/kubernetes/kueuewatch
      pathType: Directory
      readOnly: true
