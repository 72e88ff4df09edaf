{{- if (.Values.podMonitor).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "poolsync.metadata" (dict "root" . "labels" .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "poolsync.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: poolsync
      path: /metrics
      {{- with .Values.podMonitor.interval }}
      interval: {{ quote . }}
      {{- end }}
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "poolsync.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "generated/monitoring/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if (.Values.dashboard).enabled }}
{{- $name := printf "%s-dashboard" (include "poolsync.fullname" .) }}
{{- $labels := .Values.dashboard.labels | default (dict "grafana_dashboard" "1") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "poolsync.metadata" (dict "root" . "name" $name "namespace" .Values.dashboard.namespace "labels" $labels) | nindent 2 }}
data:
  poolsync.json: | {{- .Files.Get "generated/monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
