# A NodePolicy holds a pool between a minimum and a maximum number of nodes.
#
#   tenon plan -f examples/pool-bounds.yaml
#   tenon simulate -f examples/pool-bounds.yaml
#
# The plan has three nodes, one in each zone, though the two pods would fit on one.
# In the simulation the pods grow to 120, which get at most five nodes, and then go to 0, which leaves three.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
      - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
      - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1b, us-east-1c]}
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
apiVersion: tenon.sh/v1alpha1
kind: NodePolicy
metadata: {name: three-to-five}
spec:
  nodePools: [general]
  autoscaling: {minReplicas: 3, maxReplicas: 5}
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
          requests: {cpu: 500m, memory: 512Mi}
---
apiVersion: tenon.sh/v1alpha1
kind: Scenario
metadata: {name: up-and-down}
spec:
  duration: 40m
  steps:
  - {at: 10m, scale: {web: 120}}
  - {at: 20m, scale: {web: 0}}
