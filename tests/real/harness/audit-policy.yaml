apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  - level: Request
    verbs: [create, patch, delete]
    resources: [{resources: [nodes, pods, pods/binding, pods/eviction, pods/status]}]
  - level: Metadata
    userGroups: ["system:serviceaccounts"]
