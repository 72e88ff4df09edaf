{{/*
`helm upgrade --reuse-values` keeps the old chart's values.yaml, so a template must do without any value that the first
release lacked.
*/}}

{{- define "poolsync.name" -}}
{{ .Values.nameOverride | default "poolsync" }}
{{- end }}

{{/* The release's name is no part of it, so that commands find the config and the ServiceAccount by default. */}}
{{- define "poolsync.fullname" -}}
{{ .Values.fullnameOverride | default (include "poolsync.name" .) }}
{{- end }}

{{/* A Deployment's selector cannot change, so only a renamed one, which may stand beside another, names its release. */}}
{{- define "poolsync.selector" -}}
app.kubernetes.io/name: {{ include "poolsync.name" . | quote }}
{{- if ne (include "poolsync.fullname" .) "poolsync" }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
{{- end }}

{{/* Takes a dict: the chart's context as `root`, and any `name`, `namespace`, `labels` and `annotations`. */}}
{{- define "poolsync.metadata" -}}
{{- $labels := dict
  "app.kubernetes.io/name" (include "poolsync.name" .root)
  "app.kubernetes.io/part-of" "poolsync"
  "app.kubernetes.io/instance" .root.Release.Name
  "app.kubernetes.io/version" .root.Chart.AppVersion -}}
name: {{ .name | default (include "poolsync.fullname" .root) | quote }}
{{- if not .clusterWide }}
namespace: {{ .namespace | default .root.Release.Namespace | quote }}
{{- end }}
labels: {{- merge $labels (.labels | default dict) (.root.Values.commonLabels | default dict) | toYaml | nindent 2 }}
{{- with .annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "poolsync.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if or .tag (not .digest) }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}{{ with .digest }}@{{ . }}{{ end }}
{{- end }}
{{- end }}

{{/* The probes must find the port of `listen`. */}}
{{- define "poolsync.port" -}}
{{- $listen := dig "listen" ":9150" .Values.config | toString }}
{{- if not (regexMatch `^((0\.0\.0\.0|\[::\])?:)?[1-9][0-9]*$` $listen) }}
{{- fail (printf "config.listen is %q, where the probes cannot reach it: write it as \":9150\"" $listen) }}
{{- end }}
{{- regexFind "[0-9]+$" $listen }}
{{- end }}

{{/* The restricted Pod Security level. The image names a user, and OpenShift assigns another, so none is fixed here. */}}
{{- define "poolsync.securityContext" -}}
runAsNonRoot: true
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: { drop: [ALL] }
seccompProfile: { type: RuntimeDefault }
{{- end }}
