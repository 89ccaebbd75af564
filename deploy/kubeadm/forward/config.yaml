# The pod is on the node's network, so this is the node's loopback.
listen: 127.0.0.1:9797
# The same on every node of this control plane, and different for every cluster.
cluster: default
forward:
  to:
    # Replace this with the analyzer's address. A static pod cannot resolve the names of Services.
    url: https://kueuewatch.example:9797
    # tokenFile: /etc/kubernetes/kueuewatch/token
    # caFile: /etc/kubernetes/kueuewatch/ca.crt
