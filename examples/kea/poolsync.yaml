# Addresses from a DHCP server, through plugin.py. See README.md.
providers:
  dhcp:
    type: webhook
    url: http://127.0.0.1:9151
pools:
  - name: lan
    provider: dhcp
    blockSize: 1
