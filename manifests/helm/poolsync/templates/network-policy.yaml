{{- if (.Values.networkPolicy).enabled }}
{{- /* The ports of manifests/network-policy.yaml, which gives the reasons, and those in the providers' URLs. */}}
{{- $ports := (first (.Files.Get "generated/network-policy.yaml" | fromYaml).spec.egress).ports }}
{{- range $provider := .Values.config.providers }}
  {{- range $setting := $provider }}
    {{- if regexMatch `^\s*(?i:https?)://` (toString $setting) }}
      {{- $url := trim $setting | urlParse }}
      {{- $port := regexFind `:[0-9]+$` $url.host | trimPrefix ":" | default (eq $url.scheme "http" | ternary "80" "443") }}
      {{- $ports = append $ports (dict "protocol" "TCP" "port" (float64 $port)) | uniq }}
    {{- end }}
  {{- end }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "poolsync.metadata" (dict "root" .) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "poolsync.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ protocol: TCP, port: poolsync }]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- $egress := .Values.networkPolicy.egress | default (list (dict "ports" $ports)) }}
  egress: {{- concat $egress (.Values.networkPolicy.extraEgress | default list) | toYaml | nindent 4 }}
{{- end }}
