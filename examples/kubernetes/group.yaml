# Gives each pod a name. Only the leader opens its client ports, so clients list all three in a failover: URL.
apiVersion: v1
kind: Service
metadata:
  name: amqd
spec:
  clusterIP: None
  publishNotReadyAddresses: true # the nodes must find each other to become ready
  selector: {app.kubernetes.io/name: amqd}
  ports:
    - {name: openwire, port: 61616}
    - {name: stomp, port: 61613}
    - {name: http, port: 8161}
    - {name: peers, port: 7001}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: amqd
spec:
  serviceName: amqd
  replicas: 3
  podManagementPolicy: Parallel # the group forms only once all three run
  minReadySeconds: 30 # time for a restarted node to catch up, before an update stops the next
  selector:
    matchLabels: {app.kubernetes.io/name: amqd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: amqd}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would start with AMQD_, as amqd's own do
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: amqd}
      containers:
        - name: amqd
          image: amqd
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: AMQD_USER, value: admin} # for the probe and kubectl exec
            - {name: AMQD_LOG_FORMAT, value: json}
          envFrom:
            - secretRef: {name: amqd-logins}
          ports:
            - {name: openwire, containerPort: 61616}
            - {name: stomp, containerPort: 61613}
            - {name: http, containerPort: 8161}
            - {name: peers, containerPort: 7001}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # Ready means that the node knows a leader. /readyz holds on the leader alone, which would block updates and drains.
          readinessProbe:
            exec: {command: [/usr/bin/amqd, cluster, status]}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: settings, mountPath: /etc/amqd, readOnly: true}
            - {name: peers, mountPath: /run/peers, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: amqd}
        - name: peers
          secret: {secretName: amqd-peers, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: amqd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: amqd}
