{{- if include "amqd.isGroup" . }}
# A pod is ready only while its node votes, so no voter is evicted while another node is down or catching up.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "amqd.name" . }}
  labels: {{- include "amqd.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "amqd.selector" . | nindent 6 }}
{{- end }}
