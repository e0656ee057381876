# A NodePolicy keeps instance types out of a pool that would allow them.
#
#   tenon plan -f examples/block-list.yaml
#   tenon simulate -f examples/block-list.yaml
#
# Look at the types: each has 4 to 16 vCPUs and less than 128 GiB, and none is burstable or from before generation 5.
# Then raise the pods' cpu to 20. They fit nowhere, and the reason names the rule that is in the way.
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
metadata: {name: house-rules}
spec:
  nodePools: [general]
  blockList:
    cpu: {gt: 16, lt: 4}
    memory: {gte: 128Gi}
    family: [t2, t3, t3a]
  globalBlockList:
    generation: {lte: 4}
    size: {gt: 16xlarge}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 40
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
          requests: {cpu: 500m, memory: 1Gi}
