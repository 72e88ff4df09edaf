# For the Helm chart. README.md has the command.
config:
  providers:
    dhcp: { type: webhook, url: 'http://127.0.0.1:9151' }
  pools:
    - { name: lan, provider: dhcp, blockSize: 1 }

plugIns:
  kea:
    image: python:3.13-alpine
    command: [python3, /plug-in/script]
    env:
      - { name: KEA_URL, value: 'http://192.0.2.2:8000' }
      - { name: KEA_SUBNET_ID, value: '1' }
      - { name: KEA_RANGE, value: 192.0.2.100-192.0.2.199 }
      - name: KEA_LOGIN
        valueFrom: { secretKeyRef: { name: kea, key: login } }
    # The image would run as root.
    securityContext: { runAsUser: 65534 }
    resources:
      requests: { cpu: 10m, memory: 32Mi }
      limits: { memory: 96Mi }
