# Made by `fairlane k8s render`. Change fairlane.toml, or patch this from an overlay.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fairlane-monitoring
  namespace: fairlane
  labels:
    app.kubernetes.io/name: fairlane
    app.kubernetes.io/component: monitoring
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fairlane
  podMetricsEndpoints:
  - port: http
    authorization:
      type: Bearer
      credentials:
        name: fairlane-token
        key: FAIRLANE_TOKEN
    interval: "15s"
  - port: monitor
    interval: "15s"
