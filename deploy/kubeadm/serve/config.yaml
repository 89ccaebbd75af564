# The pod is on the node's network, so this is the node's loopback.
listen: 127.0.0.1:9797
cluster: default
