apiVersion: v1
kind: ConfigMap
metadata: {name: site-build}
data:
  IMAGE: localhost:5000/site
  BASE: busybox:1.37
---
apiVersion: sluice.dev/v1alpha1
kind: ProjectDelivery
metadata: {name: site}
spec:
  source:
    repository: https://git.example.com/team/site.git
    continuous: {ref: refs/heads/main, paths: [site, deploy]}
  workflow:
    path: .github/workflows/build.yml
    varsFrom: [{name: site-build}]
  stages:
    - name: production
      composition:
        synthesizer: {name: manifests}
        source: {path: deploy}
