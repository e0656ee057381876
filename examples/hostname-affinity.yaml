# Pods may select on kubernetes.io/hostname and on a node's name, which Karpenter refuses.
#
#   tenon plan -f examples/hostname-affinity.yaml -o json
#   tenon simulate -f examples/hostname-affinity.yaml
#
# The pods of "elsewhere" avoid the node old-1, so they get a new node though old-1 has room. The pod of "pinned"
# goes to old-1. Pin it to old-2, which does not exist, and it gets no node and a reason.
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
apiVersion: v1
kind: Node
metadata:
  name: old-1
  labels: {kubernetes.io/hostname: old-1, kubernetes.io/os: linux, topology.kubernetes.io/zone: us-east-1a}
status:
  allocatable: {cpu: "8", memory: 30Gi, pods: "58"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: elsewhere}
spec:
  replicas: 3
  selector:
    matchLabels: {app: elsewhere}
  template:
    metadata:
      labels: {app: elsewhere}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 500m, memory: 1Gi}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - {key: kubernetes.io/hostname, operator: NotIn, values: [old-1]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: pinned}
spec:
  replicas: 1
  selector:
    matchLabels: {app: pinned}
  template:
    metadata:
      labels: {app: pinned}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 500m, memory: 1Gi}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchFields:
              - {key: metadata.name, operator: In, values: [old-1]}
