{{/* A container for each entry of `plugIns`. */}}
{{- define "poolsync.plugInContainers" -}}
{{- range $name, $plugIn := .Values.plugIns }}
  {{- $container := omit $plugIn "script" | deepCopy }}
  {{- $_ := set $container "name" (print "plug-in-" $name) }}
  {{- $restricted := include "poolsync.securityContext" $ | fromYaml }}
  {{- $_ = set $container "securityContext" (mergeOverwrite $restricted ($plugIn.securityContext | default dict)) }}
  {{- if $plugIn.script }}
    {{- $mount := dict "name" "plug-ins" "mountPath" "/plug-in/script" "subPath" $name "readOnly" true }}
    {{- $_ = set $container "volumeMounts" (append ($plugIn.volumeMounts | default list) $mount) }}
    {{- /* A running plug-in does not read its script again, so a new script has to make a new pod. */}}
    {{- $digest := dict "name" "SCRIPT_SHA256" "value" (sha256sum $plugIn.script) }}
    {{- $_ = set $container "env" (append ($plugIn.env | default list) $digest) }}
  {{- end }}
{{ list $container | toYaml }}
{{- end }}
{{- end }}

{{/* The scripts, by plug-in. Empty if there is none. */}}
{{- define "poolsync.plugInScripts" -}}
{{- range $name, $plugIn := .Values.plugIns }}
{{- with $plugIn.script }}
{{ quote $name }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}
