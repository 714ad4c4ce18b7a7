"""A read-only view of the lanes and the orders, for those with no Grafana."""
