{{- define "cairnmq.name" -}}
{{- (contains "cairnmq" .Release.Name | ternary .Release.Name (printf "%s-cairnmq" .Release.Name)) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "cairnmq.labels" -}}
app.kubernetes.io/name: cairnmq
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "cairnmq.secret" -}}
{{- .Values.auth.existingSecret | default (include "cairnmq.name" .) -}}
{{- end -}}

{{/* The value of --cluster. A pod's name outlasts its address, and is looked up at each call. */}}
{{- define "cairnmq.nodes" -}}
{{- $name := include "cairnmq.name" . -}}
{{- $nodes := list -}}
{{- range until (int .Values.replicas) -}}
{{- $nodes = append $nodes (printf "%s-%d=%s-%d.%s-nodes.%s.svc:25672" $name . $name . $name $.Release.Namespace) -}}
{{- end -}}
{{- join "," $nodes -}}
{{- end -}}

{{/* The ports for clients, by the flags that name them. */}}
{{- define "cairnmq.ports" -}}
{{- if .Values.tls.secretName -}}
{amqps: 5671, mqtts: 8883, https: 15671}
{{- else -}}
{amqp: 5672, mqtt: 1883, http: 15672}
{{- end -}}
{{- end -}}
