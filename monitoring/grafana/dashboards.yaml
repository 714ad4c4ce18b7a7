apiVersion: 1
providers:
  - name: fairlane
    type: file
    options: { path: /etc/fairlane/dashboards }
