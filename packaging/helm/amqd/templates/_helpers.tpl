{{/* The name of the Service and of the StatefulSet. It is short enough for the labels that Kubernetes makes of it. */}}
{{- define "amqd.name" -}}
{{- $name := ternary .Release.Name (printf "%s-amqd" .Release.Name) (contains "amqd" .Release.Name) -}}
{{- if gt (len $name) 52 }}{{ fail "the release's name is too long: with -amqd it may have 52 characters" }}{{ end -}}
{{- $name -}}
{{- end }}

{{- define "amqd.selector" -}}
app.kubernetes.io/name: amqd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "amqd.labels" -}}
{{ include "amqd.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "amqd.image" -}}
{{ required "set image.repository to where you have pushed the image" .Values.image.repository }}:{{ required "set image.tag" .Values.image.tag }}
{{- end }}

{{/* Empty for one node. */}}
{{- define "amqd.isGroup" }}{{ if gt (int .Values.nodes) 1 }}true{{ end }}{{ end }}

{{/* The names of the pods, between commas. */}}
{{- define "amqd.pods" -}}
{{- range $i := until (int .Values.nodes) }}{{ if $i }},{{ end }}{{ include "amqd.name" $ }}-{{ $i }}{{ end -}}
{{- end }}

{{/* The ports that other pods reach, by name. */}}
{{- define "amqd.ports" -}}
{{- $plain := empty .Values.tls.secret -}}
{{- $ports := ternary (dict "openwire" 61616 "stomp" 61613 "http" 8161) (dict "openwire" 61617 "stomp" 61612 "http" 8443) $plain -}}
{{- if .Values.amqp }}{{ $_ := set $ports "amqp" (ternary 5672 5671 $plain) }}{{ end -}}
{{- if .Values.mqtt }}{{ $_ := set $ports "mqtt" (ternary 1883 8883 $plain) }}{{ end -}}
{{- toYaml $ports -}}
{{- end }}

{{/* The users, as JSON. Helm drops one that is null only if the chart's own values have it. */}}
{{- define "amqd.users" -}}
{{- $users := dict -}}
{{- range $name, $settings := .Values.users }}{{ if kindIs "map" $settings }}{{ $_ := set $users $name $settings }}{{ end }}{{ end -}}
{{- toJson $users -}}
{{- end }}

{{- define "amqd.loginsSecret" }}{{ .Values.loginsSecret | default (printf "%s-logins" (include "amqd.name" .)) }}{{ end }}

{{- define "amqd.passwordKey" }}PASSWORD_{{ . | upper | replace "-" "_" }}{{ end }}

{{- define "amqd.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* Fails if the Service would take passwords in clear from outside the cluster. `config` may replace the chart's listeners. */}}
{{- define "amqd.checkExposure" -}}
{{- $service := .Values.service -}}
{{- if and (has $service.type (list "LoadBalancer" "NodePort")) (not $service.trustedNetwork) -}}
  {{- $settings := mergeOverwrite (include "amqd.settings" . | fromYaml) .Values.config -}}
  {{- $plain := values ($settings.listen | default dict) -}}
  {{- $safe := false -}}
  {{- range $settings.listeners -}}
    {{- if or .tls (kindIs "map" .tls) }}{{ $safe = true }}{{ else }}{{ $plain = append $plain .address }}{{ end -}}
  {{- end -}}
  {{- range $name, $port := include "amqd.ports" . | fromYaml -}}
    {{- range $plain -}}
      {{- if and (hasSuffix (printf ":%v" $port) (toString .)) (or (ne $name "http") $service.http) }}{{ $safe = false }}{{ end -}}
    {{- end -}}
  {{- end -}}
  {{- if not $safe -}}
    {{- fail (printf "a %s Service without TLS would carry passwords in clear outside the cluster; set tls.secret, and tls on any listeners in config, or set service.trustedNetwork to true if you trust every network that reaches it" $service.type) -}}
  {{- end -}}
{{- end -}}
{{- end }}
