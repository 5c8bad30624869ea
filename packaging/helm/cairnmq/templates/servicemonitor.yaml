{{- if .Values.serviceMonitor.enabled }}
{{- $secret := required "serviceMonitor.secretName: name a secret with the login of a user who has the tag monitoring" .Values.serviceMonitor.secretName | quote }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "cairnmq.name" . }}
  labels: {{- include "cairnmq.labels" . | fromYaml | merge (deepCopy .Values.serviceMonitor.labels) | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/instance
  # The service of the nodes also has the pods that are not ready, as none is without a majority.
  selector:
    matchLabels:
      {{- include "cairnmq.labels" . | nindent 6 }}
      app.kubernetes.io/component: nodes
  endpoints:
    - port: http
      path: /metrics/node
      interval: {{ .Values.serviceMonitor.interval }}
      basicAuth:
        username: {name: {{ $secret }}, key: username}
        password: {name: {{ $secret }}, key: password}
{{- end }}
