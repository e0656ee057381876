# Names are those of Karpenter's chart wherever it has the same setting.
# With Helm 4, install with --server-side=false, so that CRDs that exist are skipped.

# aws, or sim on a test cluster.
cloud: aws
# Shadow mode: decide and journal, with read-only rights and no Lease.
dryRun: false
# Which voluntary disruptions are allowed: "off", empty or all.
disruption: all
# Who puts pods on new nodes, for pools whose NodePolicy does not say: scheduler or bind.
placement: scheduler

rbac:
  # Create pods/binding, for a NodePolicy with `placement: bind`. `placement: bind` above implies it.
  binding: false
  # Patch pods, for a NodePolicy that turns the surge on.
  surge: false
additionalClusterRoleRules: []

leaderElection:
  name: karpenter-leader-election
  # The release's by default. Name Karpenter's namespace if that is another, or the two will not shut each other out.
  namespace: ""

journal:
  # The oldest records go at this size or age. Disruption decisions stay for maxDecisionAge.
  maxSize: 2Gi
  maxAge: 168h
  maxDecisionAge: 2160h
  persistence:
    # With false the journal is an emptyDir, which needs no storage driver and goes with its pod.
    enabled: true
    size: 4Gi
    # The cluster's default class if empty.
    storageClass: ""

settings:
  # Required with `cloud: aws`.
  clusterName: ""
  clusterEndpoint: ""
  clusterCABundle: ""
  interruptionQueue: ""
  isolatedVPC: false
  eksControlPlane: false
  vmMemoryOverheadPercent: 0.075
  reservedENIs: "0"
  disableDryRun: false
  enableZonalShift: false
  amiRefreshInterval: 1m
  subnetRefreshInterval: 1m
  batchMaxDuration: 10s
  batchIdleDuration: 1s
  preferencePolicy: Respect
  minValuesPolicy: Strict
  ignoreDRARequests: true
  # Leaves out the metrics of each pod and node, and the events about conditions.
  disableClusterStateObservability: false
  # kube-scheduler's podTopologySpread.defaultConstraints, if it has any.
  schedulerConfig: {}
  featureGates:
    reservedCapacity: true
    nodeRepair: false
    nodeOverlay: false
    spotToSpotConsolidation: false
    staticCapacity: false
    capacityBuffer: false

logLevel: info
logOutputPaths: [stdout]

controller:
  containerName: controller
  image:
    # No image is published. Build deploy/Dockerfile, push it, and name it here.
    repository: registry.example/tenon
    # The chart's appVersion if empty.
    tag: ""
    digest: ""
  extraArgs: []
  env: []
  envFrom: []
  resources:
    requests:
      cpu: 500m
      memory: 512Mi
  # Merged over the chart's own.
  securityContext: {}
  extraVolumeMounts: []
  sidecarContainer: []
  sidecarVolumeMounts: []
  metrics:
    port: 8080
  healthProbe:
    port: 8081
  # Serves the journal on the pod's loopback, with no authentication.
  admin:
    enabled: true
    port: 8082

nameOverride: ""
fullnameOverride: ""
additionalLabels: {}
additionalAnnotations: {}
imagePullPolicy: IfNotPresent
imagePullSecrets: []

serviceAccount:
  create: true
  name: ""
  annotations: {}

service:
  annotations: {}

serviceMonitor:
  enabled: false
  # The `job` label, which Karpenter's dashboards select by. A dry run keeps the Service's name.
  job: karpenter
  additionalLabels: {}
  relabelings: []
  metricRelabelings: []
  endpointConfig: {}
  sampleLimit: null

# files/alerts.yaml, for the Prometheus operator.
prometheusRule:
  enabled: false
  additionalLabels: {}

# files/dashboard.json, in a ConfigMap for Grafana's sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

replicas: 2
revisionHistoryLimit: 10
podLabels: {}
podAnnotations: {}
podDisruptionBudget:
  # The release's full name if empty.
  name: ""
  maxUnavailable: 1
podSecurityContext:
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
priorityClassName: system-cluster-critical
terminationGracePeriodSeconds: 30
hostNetwork: false
schedulerName: default-scheduler
dnsPolicy: ClusterFirst
dnsConfig: {}
initContainers: null
extraVolumes: []
nodeSelector:
  kubernetes.io/os: linux
# A term or constraint with no labelSelector selects this release's pods.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - key: karpenter.sh/nodepool
              operator: DoesNotExist
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: ScheduleAnyway
tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
