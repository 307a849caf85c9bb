global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

# A service's name resolves to all its containers, so added workers are found.
scrape_configs:
  - job_name: api
    dns_sd_configs:
      - { names: [api], type: A, port: 8000 }
  - job_name: worker
    dns_sd_configs:
      - { names: [worker], type: A, port: 9100 }
  - job_name: triton
    dns_sd_configs:
      - { names: [triton], type: A, port: 8002 }
