{{- if .Values.serviceMonitor.enabled }}
{{- $name := include "amqd.name" . }}
# Prometheus takes a login's name only from a Secret.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-monitoring
  labels: {{- include "amqd.labels" . | nindent 4 }}
data:
  username: {{ b64enc "monitoring" }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels:
    {{- include "amqd.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  jobLabel: app.kubernetes.io/name # the sample alerts expect the job "amqd"
  selector:
    matchLabels:
      {{- include "amqd.selector" . | nindent 6 }}
      app.kubernetes.io/component: nodes
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval | quote }}
      basicAuth:
        username: {name: {{ $name }}-monitoring, key: username}
        password: {name: {{ include "amqd.loginsSecret" . | quote }}, key: PASSWORD_MONITORING}
      {{- if .Values.tls.secret }}
      scheme: https
      tlsConfig:
        {{- with .Values.serviceMonitor.tlsConfig }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        serverName: {{ $name }}.{{ .Release.Namespace }}.svc
        ca: {secret: {name: {{ .Values.tls.secret | quote }}, key: ca.crt}}
        {{- end }}
      {{- end }}
{{- end }}
