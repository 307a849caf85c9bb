apiVersion: 1
providers:
  - name: gaitway
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
