{{- if not .Values.auth.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "cairnmq.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "cairnmq.name" . }}
  labels: {{- include "cairnmq.labels" . | nindent 4 }}
  annotations:
    # The volumes outlast an uninstall, and so must the password that opens them.
    helm.sh/resource-policy: keep
data:
  username: {{ get $kept "username" | default (.Values.auth.username | b64enc) | quote }}
  password: {{ get $kept "password" | default (randAlphaNum 32 | b64enc) | quote }}
  cluster-secret: {{ get $kept "cluster-secret" | default (randAlphaNum 64 | b64enc) | quote }}
{{- end }}
