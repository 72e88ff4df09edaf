# yaml-language-server: $schema=../../docs/config.schema.json
target:
  type: cilium
providers:
  lan:
    type: static
    ranges: [192.168.1.200-192.168.1.250]
  dmz:
    type: static
    ranges: [203.0.113.0/26]
# Cilium has no order between pools, so let each Service be selected by only one.
pools:
  - name: lan
    provider: lan
    serviceSelector:
      matchExpressions: [{ key: exposure, operator: NotIn, values: [public] }]
  - name: dmz
    provider: dmz
    serviceSelector:
      matchLabels: { exposure: public }
