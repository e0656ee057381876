apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepolicies.tenon.sh
spec:
  group: tenon.sh
  scope: Cluster
  names:
    kind: NodePolicy
    listKind: NodePolicyList
    plural: nodepolicies
    singular: nodepolicy
    categories: [tenon]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Pools, type: string, jsonPath: .spec.nodePools}
    - {name: Min, type: integer, jsonPath: .spec.autoscaling.minReplicas}
    - {name: Max, type: integer, jsonPath: .spec.autoscaling.maxReplicas}
    - {name: Placement, type: string, jsonPath: .spec.placement}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: What Tenon adds to NodePools. With neither nodePools nor nodePoolSelector it covers every pool.
        type: object
        required: [spec]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - rule: "!(has(self.nodePools) && has(self.nodePoolSelector))"
              message: nodePools and nodePoolSelector exclude each other
            properties:
              nodePools:
                type: array
                items: {type: string, minLength: 1}
              nodePoolSelector:
                description: Selects pools by the labels in their own metadata.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-map-type: atomic
                properties:
                  matchLabels: {type: object, additionalProperties: {type: string}}
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      required: [key, operator]
                      properties:
                        key: {type: string}
                        operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                        values: {type: array, items: {type: string}}
              blockList:
                description: >-
                  What the selected pools may not launch. A key is type, the part after
                  karpenter.k8s.aws/instance-, or a whole label key. A value is a list, or any of gt, gte, lt and lte.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              globalBlockList:
                description: >-
                  What no pool may launch, selected or not. A key is type, the part after
                  karpenter.k8s.aws/instance-, or a whole label key. A value is a list, or any of gt, gte, lt and lte.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              autoscaling:
                description: The fewest and the most nodes of each selected pool.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: "!has(self.minReplicas) || !has(self.maxReplicas) || self.maxReplicas >= self.minReplicas"
                  message: maxReplicas must be at least minReplicas
                  fieldPath: .maxReplicas
                properties:
                  minReplicas: {type: integer, format: int32, minimum: 0}
                  maxReplicas: {type: integer, format: int32, minimum: 1}
              placement:
                description: Whether kube-scheduler puts pods on a new node, or Tenon binds them as planned.
                type: string
                enum: [scheduler, bind]
              limits:
                description: The most capacity that the selected pools may have together. The key nodes counts nodes.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
              perNodeHourlyCost:
                description: Dollars an hour that a node costs besides its instance, as a number or a string.
                x-kubernetes-preserve-unknown-fields: true
              maxSpotShare:
                description: The share of a pool's spot vCPUs that one instance type in one zone may hold, such as 30%.
                type: string
                pattern: '^([1-9][0-9]?|100)%$'
              disruption:
                description: When and how fast the selected pools may lose nodes, and how their pods are moved.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  paybackTime:
                    description: How soon a consolidation must have saved what it costs, such as 30m.
                    type: string
                    pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$'
                  surgeSingleReplicas:
                    description: Have the successor of a one-replica Deployment's pod Ready before the pod is evicted.
                    type: boolean
                  windows:
                    description: A reason that any window covers is allowed only while one of those windows is open.
                    type: array
                    maxItems: 50
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        days:
                          description: The days on which it opens, such as Mon. Every day if left out.
                          type: array
                          items: {type: string}
                        start:
                          description: The time of day at which it opens, such as 22:00. All day if left out.
                          type: string
                        end:
                          description: The time of day at which it closes. One at or before start is on the next day.
                          type: string
                        timeZone:
                          description: An IANA name, such as Europe/Berlin. UTC if left out.
                          type: string
                        reasons:
                          description: Every reason if left out.
                          type: array
                          items: {type: string, enum: [Underutilized, Empty, Drifted, Expired, OverMax]}
                  rateBudgets:
                    description: The most nodes that each selected pool may lose in any hour.
                    type: array
                    maxItems: 50
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      required: [nodesPerHour]
                      properties:
                        nodesPerHour: {type: integer, format: int32, minimum: 0}
                        reasons:
                          description: Every reason if left out.
                          type: array
                          items: {type: string, enum: [Underutilized, Empty, Drifted, Expired, OverMax]}
                  expiry:
                    description: Voluntary replaces an expired node like a drifted one, within windows and budgets.
                    type: string
                    enum: [Forceful, Voluntary]
                  replaceWhenFull:
                    description: Whether the old node goes first where limits leave no room for its replacement.
                    type: string
                    enum: [Wait, DeleteFirst]
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              conditions:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  required: [type, status, lastTransitionTime]
                  properties:
                    type: {type: string, maxLength: 316}
                    status: {type: string, enum: ['True', 'False', Unknown]}
                    reason: {type: string, maxLength: 1024}
                    message: {type: string, maxLength: 32768}
                    lastTransitionTime: {type: string, format: date-time}
                    observedGeneration: {type: integer, format: int64, minimum: 0}
