# A NodePolicy confines node replacement to the night, paces it, and keeps a single replica up meanwhile.
#
#   tenon simulate -f examples/quiet-hours.yaml --journal ./my-journal
#   tenon audit ./my-journal
#
# The clock starts at 01:00 in Berlin, and the three nodes expire at 04:00. They wait for the window, which opens at
# 05:00. Two go then, and the third an hour later. The one pod of `gateway` is evicted only once its successor is Ready,
# though its PodDisruptionBudget would otherwise never let it go.
apiVersion: tenon.sh/v1alpha1
kind: NodePolicy
metadata: {name: quiet-hours}
spec:
  disruption:
    expiry: Voluntary
    surgeSingleReplicas: true
    windows:
    - {days: [Mon, Tue, Wed, Thu], start: "05:00", end: "07:00", timeZone: Europe/Berlin, reasons: [Expired, Drifted]}
    rateBudgets:
    - {nodesPerHour: 2, reasons: [Expired, Drifted]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      expireAfter: 3h
      requirements:
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
      - {key: node.kubernetes.io/instance-type, operator: In, values: [m6a.large]}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: example}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: example}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway}
spec:
  replicas: 1
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 1500m, memory: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: gateway}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: gateway}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 1500m, memory: 1Gi}
---
apiVersion: tenon.sh/v1alpha1
kind: Scenario
metadata: {name: one-night}
spec:
  duration: 6h
