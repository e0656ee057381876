{{- define "tenon.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{/* A StatefulSet's name must leave room for the revision hash in a label of 63 characters. */}}
{{- define "tenon.fullname" -}}
{{- $name := include "tenon.name" . -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "tenon.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "tenon.fullname" .) -}}
{{- else -}}
{{- required "serviceAccount.name is required with serviceAccount.create=false" .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "tenon.leaseNamespace" -}}
{{- .Values.leaderElection.namespace | default .Release.Namespace -}}
{{- end -}}

{{- define "tenon.selector" -}}
app.kubernetes.io/name: {{ include "tenon.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Labels and annotations. Takes a dict of root, and optionally labels and annotations. */}}
{{- define "tenon.metadata" -}}
{{- $own := include "tenon.selector" .root | fromYaml -}}
{{- $_ := set $own "app.kubernetes.io/version" .root.Chart.AppVersion -}}
labels:
  {{- merge $own (.labels | default dict) .root.Values.additionalLabels | toYaml | nindent 2 }}
{{- with merge dict (.annotations | default dict) .root.Values.additionalAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* The affinity and the spread constraints, with this release's pods wherever a term selects none. */}}
{{- define "tenon.placement" -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) -}}
{{- $spreads := deepCopy (.Values.topologySpreadConstraints | default list) -}}
{{- $terms := $spreads -}}
{{- range compact (list $affinity.podAffinity $affinity.podAntiAffinity) -}}
{{- $terms = concat $terms (.requiredDuringSchedulingIgnoredDuringExecution | default list) -}}
{{- range .preferredDuringSchedulingIgnoredDuringExecution -}}
{{- $terms = append $terms .podAffinityTerm -}}
{{- end -}}
{{- end -}}
{{- range $terms -}}
{{- if not (hasKey . "labelSelector") -}}
{{- $_ := set . "labelSelector" (dict "matchLabels" (include "tenon.selector" $ | fromYaml)) -}}
{{- end -}}
{{- end -}}
{{- dict "affinity" $affinity "topologySpreadConstraints" $spreads | toYaml -}}
{{- end -}}

{{/* The variables that come from values. An empty one is left out, and controller.env replaces any of its name. */}}
{{- define "tenon.env" -}}
{{- $settings := .Values.settings -}}
{{- $gates := list -}}
{{- range $gate, $on := $settings.featureGates -}}
{{- $gates = append $gates (printf "%s=%t" (title $gate) $on) -}}
{{- end -}}
{{- $scheduler := $settings.schedulerConfig | default "" -}}
{{- $variables := dict
  "BATCH_IDLE_DURATION" $settings.batchIdleDuration
  "BATCH_MAX_DURATION" $settings.batchMaxDuration
  "DISABLE_CLUSTER_STATE_OBSERVABILITY" $settings.disableClusterStateObservability
  "FEATURE_GATES" (join "," $gates)
  "HEALTH_PROBE_PORT" .Values.controller.healthProbe.port
  "IGNORE_DRA_REQUESTS" $settings.ignoreDRARequests
  "LEADER_ELECTION_NAME" .Values.leaderElection.name
  "LEADER_ELECTION_NAMESPACE" (include "tenon.leaseNamespace" .)
  "LOG_LEVEL" .Values.logLevel
  "LOG_OUTPUT_PATHS" (join "," .Values.logOutputPaths)
  "METRICS_PORT" .Values.controller.metrics.port
  "MIN_VALUES_POLICY" $settings.minValuesPolicy
  "PLACEMENT" .Values.placement
  "PREFERENCE_POLICY" $settings.preferencePolicy
  "SCHEDULER_CONFIG" (kindIs "string" $scheduler | ternary $scheduler (toJson $scheduler))
-}}
{{- if eq .Values.cloud "aws" -}}
{{- range $name, $value := dict
  "AMI_REFRESH_INTERVAL" $settings.amiRefreshInterval
  "CLUSTER_CA_BUNDLE" $settings.clusterCABundle
  "CLUSTER_ENDPOINT" $settings.clusterEndpoint
  "CLUSTER_NAME" (required "settings.clusterName is required with cloud=aws" $settings.clusterName)
  "DISABLE_DRY_RUN" $settings.disableDryRun
  "EKS_CONTROL_PLANE" $settings.eksControlPlane
  "ENABLE_ZONAL_SHIFT" $settings.enableZonalShift
  "INTERRUPTION_QUEUE" $settings.interruptionQueue
  "ISOLATED_VPC" $settings.isolatedVPC
  "RESERVED_ENIS" $settings.reservedENIs
  "SUBNET_REFRESH_INTERVAL" $settings.subnetRefreshInterval
  "VM_MEMORY_OVERHEAD_PERCENT" $settings.vmMemoryOverheadPercent
-}}
{{- $_ := set $variables $name $value -}}
{{- end -}}
{{- end -}}
{{- range .Values.controller.env -}}
{{- $_ := unset $variables .name -}}
{{- end -}}
{{- $env := list -}}
{{- range $name, $value := $variables -}}
{{- if and (not (kindIs "invalid" $value)) (toString $value) -}}
{{- $env = append $env (dict "name" $name "value" (toString $value)) -}}
{{- end -}}
{{- end -}}
{{- concat $env (.Values.controller.env | default list) | toYaml -}}
{{- end -}}

{{- define "tenon.securityContext" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities:
  drop: [ALL]
{{- end -}}
