# A small cluster in which every string of the user's has one of the marks that export.rs searches for.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: quokka}
spec:
  disruption:
    budgets: [{nodes: 50%}, {nodes: "0", schedule: "0 9 * * mon-fri", duration: 1h}]
  template:
    metadata:
      labels: {wombat.example/centre: "7654321", wombat.example/rank: "150000"}
      annotations: {tenon.sh/wombat-owner: "Ask Numbat (arn:aws:iam::210987654321:role/NumbatAdmin) at 10.73.41.9"}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: dingo}
      requirements:
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
      - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, m5.xlarge]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: quokka-gecko}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: dingo}
      taints: [{key: wombat.example/only, value: gecko, effect: NoSchedule}]
      requirements:
      - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
      - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["2"]}
---
apiVersion: tenon.sh/v1alpha1
kind: NodePolicy
metadata: {name: echidna}
spec:
  nodePools: [quokka]
  blockList: {memory: {gt: 20000}}
  autoscaling: {minReplicas: 1}
  disruption:
    windows: [{start: "00:00", end: "12:00", timeZone: Europe/Berlin}]
    rateBudgets: [{nodesPerHour: 50}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: platypus, namespace: numbat}
spec:
  selector: {matchLabels: {wombat: platypus}}
  template:
    metadata: {labels: {wombat: platypus}}
    spec:
      tolerations: [{operator: Exists}]
      containers: [{name: a, resources: {requests: {cpu: 50m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kookaburra, namespace: numbat}
spec:
  replicas: 16
  selector: {matchLabels: {wombat: kookaburra}}
  template:
    metadata: {labels: {wombat: kookaburra}}
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: wombat.example/rank, operator: Gt, values: ["99999"]}]}]
      containers: [{name: a, resources: {requests: {cpu: 800m}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: kookaburra, namespace: numbat}
spec: {maxUnavailable: 2, selector: {matchLabels: {wombat: kookaburra}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: gecko, namespace: numbat}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {wombat: gecko}}
  template:
    metadata: {labels: {wombat: gecko}}
    spec:
      nodeSelector: {karpenter.sh/nodepool: quokka-gecko}
      tolerations: [{key: wombat.example/only, value: gecko}]
      containers: [{name: a, resources: {requests: {cpu: 2500m}}}]
  volumeClaimTemplates: [{metadata: {name: bilby}, spec: {accessModes: [ReadWriteOnce]}}]
---
# Its namespace is a word of Tenon's reasons too, and it fits nowhere.
apiVersion: v1
kind: Pod
metadata: {name: cassowary, namespace: nominated}
spec:
  nodeSelector: {wombat.example/centre: cassowary}
  containers: [{name: a, resources: {requests: {cpu: 1, wombat.example/bilby: 1}}}]
---
apiVersion: tenon.sh/v1alpha1
kind: Scenario
metadata: {name: company}
spec:
  duration: 2h
  steps:
  - {at: 10m, scale: {numbat/kookaburra: 6}}
  - {at: 30m, interrupt: {nodePool: quokka-gecko, count: 1}}
  - {at: 45m, crash: {loseJournal: false}}
  - {at: 50m, scale: {numbat/kookaburra: 14}}
  - {at: 70m, scale: {numbat/kookaburra: 3, numbat/gecko: 2}}
