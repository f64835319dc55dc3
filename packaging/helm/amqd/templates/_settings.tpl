{{/* amqd's settings, the same for all nodes, before .Values.config is laid over them. */}}
{{- define "amqd.settings" -}}
{{- $name := include "amqd.name" . -}}
name: {{ $name }}
watch: true
listeners:
  {{- range $protocol, $port := include "amqd.ports" . | fromYaml }}
  - {protocol: {{ $protocol }}, address: "0.0.0.0:{{ $port }}"{{ if $.Values.tls.secret }}, tls: true{{ end }}}
  {{- end }}
{{- if .Values.tls.secret }}
  {{- /* For the other container, and for kubectl exec. */}}
  - {name: local-openwire, protocol: openwire, address: "127.0.0.1:61616"}
  - {name: local-http, protocol: http, address: "127.0.0.1:8161"}
tls: {key_store: /run/amqd/tls/tls.crt, key_file: /run/amqd/tls/tls.key}
{{- end }}
security:
  require_login: true
  users:
    {{- range $user, $settings := include "amqd.users" . | fromJson }}
    - name: {{ $user | quote }}
      password: {{ printf "${%s}" (include "amqd.passwordKey" $user) | quote }}
      groups: {{ dig "groups" list $settings | toJson }}
    {{- end }}
  {{- /* Never left out, since without it every login may do anything. */}}
  permissions: {{ .Values.permissions | default dict | toJson }}
http:
  users:
    - {name: monitoring, password: "${PASSWORD_MONITORING}"}
{{- if include "amqd.isGroup" . }}
replication:
  id: ${POD_NAME}
  listen: 0.0.0.0:7001
  peers:
    {{- range include "amqd.pods" . | splitList "," }}
    {{ . }}: {{ . }}.{{ $name }}-nodes:7001
    {{- end }}
  tls: {key_store: /run/amqd/nodes/tls.crt, key_file: /run/amqd/nodes/tls.key, trust_store: /run/amqd/nodes/ca.crt}
{{- end }}
{{- end }}
