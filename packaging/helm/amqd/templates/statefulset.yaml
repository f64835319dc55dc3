{{- $name := include "amqd.name" . }}
{{- $isGroup := include "amqd.isGroup" . }}
{{- $users := include "amqd.users" . | fromJson }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tls.secret) }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- $installed := dig "metadata" "annotations" "amqd-nodes" "" . }}
{{- if ne $installed (toString $.Values.nodes) }}
{{- fail (printf "nodes cannot change from %s: install a new release, and move the messages to it" $installed) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "amqd.labels" . | nindent 4 }}
  annotations:
    amqd-nodes: {{ .Values.nodes | quote }}
spec:
  serviceName: {{ $name }}-nodes
  replicas: {{ .Values.nodes }}
  podManagementPolicy: Parallel # a group forms only once all its nodes run
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "amqd.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "amqd.selector" . | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: amqd
        # Passwords are variables, which only a new container gets.
        amqd-users: {{ keys $users | sortAlpha | join "," | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would start with AMQD_, as amqd's own do
      terminationGracePeriodSeconds: 60
      securityContext: {{ toJson .Values.podSecurityContext }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- if $isGroup }}
      serviceAccountName: {{ $name }}
      {{- with .Values.spreadBy }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: {{ quote . }}
              labelSelector:
                matchLabels: {{- include "amqd.selector" $ | nindent 18 }}
      {{- end }}
      {{- end }}
      containers:
        - name: amqd
          image: {{ include "amqd.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          envFrom:
            - secretRef: {name: {{ include "amqd.loginsSecret" . | quote }}}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: AMQD_LOG_FORMAT, value: json}
            {{- if hasKey $users "admin" }}
            # For kubectl exec.
            - {name: AMQD_USER, value: admin}
            - name: AMQD_PASSWORD
              valueFrom: {secretKeyRef: {name: {{ include "amqd.loginsSecret" . | quote }}, key: PASSWORD_ADMIN}}
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            {{- range $port, $number := include "amqd.ports" . | fromYaml }}
            - {name: {{ $port }}, containerPort: {{ $number }}}
            {{- end }}
            {{- if $isGroup }}
            - {name: replication, containerPort: 7001}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          # Updates and the disruption budget count the pods that are ready, so that must mean a voter, and not a learner.
          readinessProbe:
            httpGet: {path: "/readyz?voter", port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext: {{- include "amqd.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp} # for amqd migrate and amqd verify
            - {name: settings, mountPath: /etc/amqd, readOnly: true}
            {{- if .Values.tls.secret }}
            - {name: tls, mountPath: /run/amqd/tls, readOnly: true}
            {{- end }}
            {{- if $isGroup }}
            - {name: nodes, mountPath: /run/amqd/nodes, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- if $isGroup }}
        # Only this container can reach Kubernetes's API, and it has no password of the broker's.
        - name: label
          image: {{ include "amqd.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [cluster, label, "--pod=$(POD_NAME)", "--pods={{ include "amqd.pods" . }}"]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext: {{- include "amqd.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
        {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: settings
          configMap: {name: {{ $name }}}
        {{- with .Values.tls.secret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
        {{- if $isGroup }}
        - name: nodes
          secret: {secretName: {{ .Values.tls.nodesSecret | default (printf "%s-nodes" $name) | quote }}, defaultMode: 0440}
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size | quote }}}
