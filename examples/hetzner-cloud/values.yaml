# Failover is poolsync's work here, so a standby must outlive the leader's node. From the repository's root:
#   kubectl -n metallb-system create secret generic poolsync-credentials --from-file=HCLOUD_TOKEN=token.txt
#   helm install poolsync manifests/helm/poolsync -n metallb-system -f examples/hetzner-cloud/values.yaml
# Add your image, and poolsync.yaml under `config`.
replicas: 2
# minDomains and matchLabelKeys need Kubernetes 1.27. Before that, use a required podAntiAffinity under `affinity`.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    minDomains: 2
    whenUnsatisfiable: DoNotSchedule
    matchLabelKeys: [pod-template-hash] # so that an upgrade ends on two nodes as well
podDisruptionBudget:
  enabled: true
