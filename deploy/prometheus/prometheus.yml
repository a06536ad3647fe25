global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml, cassandra-alerts.yml]

scrape_configs:
  - job_name: fanline
    # fanline token prometheus --admin --ttl 1y > fanline.token
    authorization: { credentials_file: fanline.token }
    static_configs:
      - targets: ["127.0.0.1:7410"] # every node, also those that only deliver
