# minValues keeps a spot launch flexible.
#
#   tenon plan -f examples/min-values.yaml -o json
#   tenon simulate -f examples/min-values.yaml
#
# Look at instance_type_options: each node can be launched from at least 10 types in at least 5 families.
# Then give the pods a nodeSelector for one family. The reason names the key, the count needed and the count
# available, and --min-values-policy BestEffort launches all the same.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: flexible}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
      - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
      - {key: karpenter.k8s.aws/instance-family, operator: Exists, minValues: 5}
      - {key: node.kubernetes.io/instance-type, operator: Exists, minValues: 10}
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
metadata: {name: worker}
spec:
  replicas: 20
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: "1", memory: 2Gi}
