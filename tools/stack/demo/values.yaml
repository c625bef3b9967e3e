# The demo's install. `make demo` adds the images; the tests' install adds tests/cluster/values.yaml.
teams:
  - name: data_engineering
  - name: machine_learning
  - name: analytics
    pools: {warehouse: 2}

secrets:
  vault:
    url: http://vault.podyard-demo.svc:8200

# Small requests, so that a node with two cores has room for many pods.
tasks:
  sizes:
    small: {requests: {cpu: 20m, memory: 256Mi}}
