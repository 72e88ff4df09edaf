# A pool of your own. poolsync appends to spec.addresses when it is full, and changes nothing else.
#
# Applying this file again would reset that list, so poolsync's guard refuses the write once the pool has grown. Without
# the guard (`poolsync guard | kubectl apply -f -`, or the manifests or chart), the pool does not grow.
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata:
  name: first-pool
  namespace: metallb-system
  annotations:
    poolsync.io/provider: lan
    # Optional: a pool setting's name, in kebab case.
    poolsync.io/min-free: '1'
    poolsync.io/max-addresses: '16'
spec:
  addresses:
    - 192.168.1.200-192.168.1.201 # stays as written, and is used first
---
# An annotated pool is advertised by you.
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata:
  name: first-pool
  namespace: metallb-system
spec:
  ipAddressPools: [first-pool]
