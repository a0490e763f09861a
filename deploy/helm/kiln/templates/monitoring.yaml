{{- $metadata := merge (include "kiln.metadata" (list . "server" "") | fromYaml) (dict "labels" .Values.monitoring.labels) }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kiln.selector" (list . "server") | nindent 6 }}
  endpoints:
    - {port: metrics, path: /metrics, interval: 30s}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- /* A ServiceMonitor's job is the Service's name. */}}
  {{- $scope := printf "namespace=%q, job=%q" .Release.Namespace (include "kiln.name" .) }}
  {{- .Files.Get "files/alerts.yaml" | replace "job=\"kiln\"" $scope | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (deepCopy $metadata) (dict "labels" (dict "grafana_dashboard" "1")) | toYaml | nindent 2 }}
data:
  kiln.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
