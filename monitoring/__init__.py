"""The dashboard's source, and what compose.yaml gives Prometheus, Tempo and Grafana."""
