# Terraform reserves the blocks (main.tf), and poolsync only publishes them. See docs/adopting.md.
providers:
  ipam:
    type: netbox # the token comes from NETBOX_TOKEN
    url: https://netbox.example.com
    parents: [192.0.2.0/24]

pools:
  - name: services
    provider: ipam
    adoptTags: [k8s-lb]
    maxAddresses: 0 # order nothing; raise it to let poolsync add blocks once Terraform's are full
