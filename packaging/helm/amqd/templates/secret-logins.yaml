{{- if not .Values.loginsSecret }}
{{- /* An upgrade keeps the passwords that exist, and makes those of new users. */}}
{{- $name := include "amqd.loginsSecret" . }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "amqd.labels" . | nindent 4 }}
data:
  {{- range append (include "amqd.users" . | fromJson | keys) "monitoring" | sortAlpha }}
  {{- $key := include "amqd.passwordKey" . }}
  {{ $key }}: {{ get $data $key | default (randAlphaNum 32 | b64enc) }}
  {{- end }}
{{- end }}
