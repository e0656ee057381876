controller:
  image: {repository: registry.example/tenon}
settings: {clusterName: prod}
