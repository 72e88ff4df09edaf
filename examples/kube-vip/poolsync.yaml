# Supplies the ConfigMap that kube-vip-cloud-provider reads, kube-system/kubevip, and creates it if it is missing.
target:
  type: kube-vip

providers:
  lan:
    type: static
    ranges: [192.168.1.224-192.168.1.253]
  dmz:
    type: static
    ranges: [10.20.0.16/28]

pools:
  # For every namespace that has no pool of its own.
  - name: global
    provider: lan
  # Any other name is a namespace.
  - name: edge
    provider: dmz
    blockSize: 2
    minFree: 1
