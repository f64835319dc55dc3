# Gives each pod a name.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "amqd.name" . }}-nodes
  labels:
    {{- include "amqd.labels" . | nindent 4 }}
    app.kubernetes.io/component: nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true # the nodes must find each other to become ready
  selector: {{- include "amqd.selector" . | nindent 4 }}
  ports:
    {{- range $name, $port := include "amqd.ports" . | fromYaml }}
    - {name: {{ $name }}, port: {{ $port }}}
    {{- end }}
    {{- if include "amqd.isGroup" . }}
    - {name: replication, port: 7001}
    {{- end }}
