{{- $monitor := .Values.serviceMonitor -}}
{{- if $monitor.enabled }}
{{- $relabelings := $monitor.relabelings }}
{{- if and $monitor.job (not .Values.dryRun) }}
{{- $relabelings = prepend $relabelings (dict "action" "replace" "targetLabel" "job" "replacement" $monitor.job) }}
{{- end }}
{{- $endpoint := dict "port" "http-metrics" "path" "/metrics" "relabelings" $relabelings "metricRelabelings" $monitor.metricRelabelings }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "tenon.fullname" . }}
  namespace: {{ .Release.Namespace }}
  {{- include "tenon.metadata" (dict "root" . "labels" $monitor.additionalLabels) | nindent 2 }}
spec:
  {{- with $monitor.sampleLimit }}
  sampleLimit: {{ int64 . }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "tenon.selector" . | nindent 6 }}
  endpoints:
    {{- list (mergeOverwrite $endpoint $monitor.endpointConfig) | toYaml | nindent 4 }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tenon.fullname" . }}
  namespace: {{ .Release.Namespace }}
  {{- include "tenon.metadata" (dict "root" . "labels" .Values.prometheusRule.additionalLabels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "karpenter-leader-election" .Values.leaderElection.name | nindent 2 }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tenon.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace }}
  {{- include "tenon.metadata" (dict "root" . "labels" .Values.grafanaDashboard.labels) | nindent 2 }}
data:
  tenon.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
