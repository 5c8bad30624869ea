{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "cairnmq.name" . }}
  labels: {{- include "cairnmq.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "cairnmq.labels" . | nindent 6 }}
{{- end }}
