apiVersion: v2
name: tenon
description: A Kubernetes node autoscaler that packs by price and journals every decision
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [autoscaler, karpenter, nodes]
