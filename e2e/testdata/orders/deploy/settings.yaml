apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  currency: $(sluice.outputs.pack.currency)
