# README.md explains each value.
image:
  # A release's chart names the image that was published with it. From a clone, build and push your own.
  repository: registry.example.com/poolsync
  # By default the chart's appVersion.
  tag: ''
  digest: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ''
fullnameOverride: ''
commonLabels: {}

# poolsync's config, as in a file. Its `target` decides which rights are granted, and where.
config: {}
#   providers:
#     lan: { type: static, ranges: [192.0.2.0/24] }
#   pools:
#     - { name: lan, provider: lan }

# A Secret of yours. Its keys become environment variables, and files in /etc/poolsync/credentials.
credentialsSecret: poolsync-credentials
env: []

replicas: 2
resources:
  requests: { cpu: 50m, memory: 96Mi }
  limits: { memory: 192Mi }

# For `remember` and `reservations`. With auto, the right is granted if a pool of the config has either.
patchServices: auto
serviceAccount:
  annotations: {}
deploymentAnnotations: {}
podAnnotations: {}
podLabels: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
priorityClassName: ''
topologySpreadConstraints: []

podSecurityContext: {}
# Merged over defaults that meet the restricted Pod Security level and fix no UID.
securityContext: {}

# Provider plug-ins to run as sidecars, by name.
plugIns: {}

extraVolumes: []
extraVolumeMounts: []
extraContainers: []

podDisruptionBudget:
  enabled: false
  maxUnavailable: 1
guard:
  enabled: true
networkPolicy:
  enabled: false
  metricsFrom: []
  egress: []
  extraEgress: []
podMonitor:
  enabled: false
  labels: {}
  interval: ''
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels: {}
  namespace: ''
