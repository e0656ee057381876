apiVersion: v1
kind: Service
metadata:
  name: {{ include "tenon.fullname" . }}
  namespace: {{ .Release.Namespace }}
  {{- include "tenon.metadata" (dict "root" . "annotations" .Values.service.annotations) | nindent 2 }}
spec:
  clusterIP: None
  # A replica that is not ready is the one whose metrics matter most.
  publishNotReadyAddresses: true
  selector:
    {{- include "tenon.selector" . | nindent 4 }}
  ports:
    - name: http-metrics
      port: {{ .Values.controller.metrics.port }}
      targetPort: http-metrics
