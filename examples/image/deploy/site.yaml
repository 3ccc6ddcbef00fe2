apiVersion: apps/v1
kind: Deployment
metadata: {name: site}
spec:
  selector:
    matchLabels: {app: site}
  template:
    metadata:
      labels: {app: site}
    spec:
      containers:
        - name: site
          image: $(sluice.outputs.image.reference)
          ports: [{containerPort: 8080}]
