{{- $name := include "cairnmq.name" . }}
{{- $clustered := gt (int .Values.replicas) 1 }}
{{- $ports := include "cairnmq.ports" . | fromYaml | merge (dict "http" 15672) }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- if and (gt (int .spec.replicas) 0) (ne (int .spec.replicas) (int $.Values.replicas)) }}
{{- fail "replicas cannot change after the install: back up, and restore into a new release" }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "cairnmq.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}-nodes
  replicas: {{ .Values.replicas }}
  # A cluster forms only when all its nodes run. An update still replaces one pod at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "cairnmq.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cairnmq.labels" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      imagePullSecrets: {{- toYaml .Values.imagePullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          {{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "cairnmq.labels" . | fromYaml)) }}
          {{- if eq .Values.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution: {{- list $apart | toYaml | nindent 12 }}
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution: {{- list (dict "weight" 100 "podAffinityTerm" $apart) | toYaml | nindent 12 }}
          {{- end }}
      containers:
        - name: cairnmq
          image: {{ required "image: build one with 'docker build', push it, and name it with --set image=..." .Values.image | quote }}
          args: [serve]
          # These are variables and not flags, so that a command which is run in the pod finds the cluster too.
          env:
            # The root of a volume has a lost+found.
            - {name: CAIRNMQ_DATA_DIR, value: /data/broker}
            {{- range $flag := list "amqp" "amqps" "mqtt" "mqtts" "http" "https" }}
            - {name: CAIRNMQ_{{ upper $flag }}, value: "{{ with get $ports $flag }}:{{ . }}{{ end }}"}
            {{- end }}
            - name: CAIRNMQ_DEFAULT_USER
              valueFrom: {secretKeyRef: {name: {{ include "cairnmq.secret" . }}, key: username}}
            - name: CAIRNMQ_DEFAULT_PASSWORD
              valueFrom: {secretKeyRef: {name: {{ include "cairnmq.secret" . }}, key: password}}
            {{- if $clustered }}
            - name: CAIRNMQ_NODE
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: CAIRNMQ_CLUSTER, value: {{ include "cairnmq.nodes" . | quote }}}
            - {name: CAIRNMQ_CLUSTER_LISTEN, value: ":25672"}
            - {name: CAIRNMQ_CLUSTER_SECRET_FILE, value: /secrets/cluster/cluster-secret}
            {{- end }}
            {{- if .Values.tls.secretName }}
            - {name: CAIRNMQ_TLS_CERT, value: /secrets/tls/tls.crt}
            - {name: CAIRNMQ_TLS_KEY, value: /secrets/tls/tls.key}
            {{- end }}
            {{- range $variable, $value := .Values.env }}
            - {name: {{ quote $variable }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
            {{- end }}
          ports:
            {{- range $flag, $port := $ports }}
            - {name: {{ $flag }}, containerPort: {{ $port }}}
            {{- end }}
            {{- if $clustered }}
            - {name: cluster, containerPort: 25672}
            {{- end }}
          # During an election an answer may take five seconds.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 8
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 8
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: "/readyz?caught-up", port: http}
            periodSeconds: 3
            timeoutSeconds: 8
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- if $clustered }}
            - {name: cluster-secret, mountPath: /secrets/cluster, readOnly: true}
            {{- end }}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        {{- if $clustered }}
        - name: cluster-secret
          secret:
            secretName: {{ include "cairnmq.secret" . }}
            items: [{key: cluster-secret, path: cluster-secret}]
        {{- end }}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
