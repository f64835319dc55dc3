{{- include "amqd.checkExposure" . -}}
# For clients. In a group, only the leader's pod has the label that this selects.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "amqd.name" . }}
  labels: {{- include "amqd.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "amqd.selector" . | nindent 4 }}
    {{- if include "amqd.isGroup" . }}
    amqd-leader: "true"
    {{- end }}
  ports:
    {{- range $name, $port := include "amqd.ports" . | fromYaml }}
    {{- if or (ne $name "http") $.Values.service.http }}
    - {name: {{ $name }}, port: {{ $port }}}
    {{- end }}
    {{- end }}
