apiVersion: v1
kind: Service
metadata:
  name: {{ include "cairnmq.name" . }}
  labels: {{- include "cairnmq.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "cairnmq.labels" . | nindent 4 }}
  ports:
    {{- range $name, $port := include "cairnmq.ports" . | fromYaml }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
---
# This gives each pod its name, before it is ready: no pod is ready until they have found each other.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "cairnmq.name" . }}-nodes
  labels:
    {{- include "cairnmq.labels" . | nindent 4 }}
    app.kubernetes.io/component: nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "cairnmq.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 15672, targetPort: http}
