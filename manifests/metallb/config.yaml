# yaml-language-server: $schema=../../docs/config.schema.json
target:
  type: metallb
  namespace: metallb-system
providers:
  lan:
    type: static
    ranges: [192.0.2.0/24] # replace with addresses that are yours to use
# Without a pool, poolsync does nothing. Set the ranges first, then uncomment:
# pools:
#   - name: lan
#     provider: lan
