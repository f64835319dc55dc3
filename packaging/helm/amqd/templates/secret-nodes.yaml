{{- if and (include "amqd.isGroup" .) (not .Values.tls.nodesSecret) }}
{{- /* The nodes share one certificate and trust no other, so there is no authority's key to guard. */}}
{{- $name := printf "%s-nodes" (include "amqd.name" .) }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $data }}
{{- $hosts := list }}
{{- range include "amqd.pods" . | splitList "," }}{{ $hosts = append $hosts (printf "%s.%s" . $name) }}{{ end }}
{{- $made := genSelfSignedCert $name nil $hosts 3650 }}
{{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) "ca.crt" (b64enc $made.Cert) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "amqd.labels" . | nindent 4 }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
