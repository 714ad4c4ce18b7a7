# Made by `fairlane k8s render`. Change fairlane.toml, or patch this from an overlay.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- scrape.yaml
- alerts.yaml
- dashboard.yaml
