# Each block is a child prefix in NetBox, which is deleted again on release. See docs/providers/netbox.md.
providers:
  ipam:
    type: netbox # the token comes from NETBOX_TOKEN
    url: https://netbox.example.com
    # It must exist in NetBox. Prefixes, addresses and ranges that are recorded inside it are left alone.
    parents: [192.0.2.0/24]

pools:
  - name: services
    provider: ipam
    blockSize: 8
    maxAddresses: 64 # leave the rest of the parent to others
