# Floating IPs from Hetzner Cloud that follow MetalLB's announcer. This provider is tested against a simulator only.
# See docs/providers/hetzner-cloud.md.
providers:
  hetzner:
    type: hetzner-cloud # the token comes from HCLOUD_TOKEN
    project: shop # any name; keep it
    location: fsn1
    servers:
      worker-1: shop-worker-1 # only for a node that is not named like its server

pools:
  - name: public
    provider: hetzner
    advertise: l2
    maxAddresses: 10
