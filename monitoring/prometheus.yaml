global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [/etc/fairlane/alerts.yaml]
scrape_configs:
  # Compose gives a service's name the address of each of its containers.
  - job_name: aggregator
    dns_sd_configs: [{ names: [aggregator], type: A, port: 8470, refresh_interval: 5s }]
  - job_name: scheduler
    dns_sd_configs: [{ names: [scheduler], type: A, port: 8471, refresh_interval: 5s }]
  - job_name: worker
    dns_sd_configs: [{ names: [worker], type: A, port: 8471, refresh_interval: 5s }]
