listen: 0.0.0.0:9797
stateDir: /var/lib/kueuewatch
access:
  # Only the Compose network and the host's loopback can reach the port.
  allowInsecure: true
kafka:
  brokers: [kafka:19092]
alerts:
  externalUrl: http://localhost:9797
  receivers:
    - name: alertmanager
      alertmanager:
        urls: [http://alertmanager:9093]
