{{- $settings := include "amqd.settings" . | fromYaml }}
{{- with $settings.Error }}{{ fail . }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "amqd.name" . }}
  labels: {{- include "amqd.labels" . | nindent 4 }}
data:
  amqd.yaml: |
    {{- mergeOverwrite $settings .Values.config | toYaml | nindent 4 }}
    ...
