# For `promtool test rules`. Each alert is quiet at first, and fires once its series goes wrong.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="sealift"}', values: "1x5 0x20" }
    promql_expr_test:
      - { eval_time: 1m, expr: 'count(ALERTS{alertname="SealiftDown", alertstate="firing"})', exp_samples: [] }
      - { eval_time: 10m, expr: 'count(ALERTS{alertname="SealiftDown", alertstate="firing"})', exp_samples: [{ value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'sealift_serve_healthy', values: "1x5 0x20" }
    promql_expr_test:
      - { eval_time: 1m, expr: 'count(ALERTS{alertname="SealiftUnhealthy", alertstate="firing"})', exp_samples: [] }
      - { eval_time: 10m, expr: 'count(ALERTS{alertname="SealiftUnhealthy", alertstate="firing"})', exp_samples: [{ value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'sealift_serve_damaged_channels', values: "0x5 1x20" }
    promql_expr_test:
      - { eval_time: 1m, expr: 'count(ALERTS{alertname="SealiftUnhealthy", alertstate="firing"})', exp_samples: [] }
      - { eval_time: 10m, expr: 'count(ALERTS{alertname="SealiftUnhealthy", alertstate="firing"})', exp_samples: [{ value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'sealift_serve_errors_total', values: "0x5 1x20" }
    promql_expr_test:
      - { eval_time: 1m, expr: 'count(ALERTS{alertname="SealiftErrors", alertstate="firing"})', exp_samples: [] }
      - { eval_time: 10m, expr: 'count(ALERTS{alertname="SealiftErrors", alertstate="firing"})', exp_samples: [{ value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'sealift_serve_refusals_total{reason="limit"}', values: "0x5 1+1x30" }
    promql_expr_test:
      - { eval_time: 1m, expr: 'count(ALERTS{alertname="SealiftAtLimit", alertstate="firing"})', exp_samples: [] }
      - { eval_time: 20m, expr: 'count(ALERTS{alertname="SealiftAtLimit", alertstate="firing"})', exp_samples: [{ value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'sealift_serve_refusals_total{reason="blocked"}', values: "0x5 1x20" }
    promql_expr_test:
      - { eval_time: 1m, expr: 'count(ALERTS{alertname="SealiftBlockedPackageWanted", alertstate="firing"})', exp_samples: [] }
      - { eval_time: 10m, expr: 'count(ALERTS{alertname="SealiftBlockedPackageWanted", alertstate="firing"})', exp_samples: [{ value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'sealift_check_problems{cause="disk"}', values: "0x5 1x30" }
    promql_expr_test:
      - { eval_time: 1m, expr: 'count(ALERTS{alertname="SealiftCheckFails", alertstate="firing"})', exp_samples: [] }
      - { eval_time: 25m, expr: 'count(ALERTS{alertname="SealiftCheckFails", alertstate="firing"})', exp_samples: [{ value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'sealift_check_timestamp_seconds', values: "0x90" }
    promql_expr_test:
      - { eval_time: 1m, expr: 'count(ALERTS{alertname="SealiftCheckMissing", alertstate="firing"})', exp_samples: [] }
      - { eval_time: 80m, expr: 'count(ALERTS{alertname="SealiftCheckMissing", alertstate="firing"})', exp_samples: [{ value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'sealift_release_expires_timestamp_seconds{channel="agents"}', values: "605100x20" }
    promql_expr_test:
      - { eval_time: 1m, expr: 'count(ALERTS{alertname="SealiftReleaseExpiresSoon", alertstate="firing"})', exp_samples: [] }
      - { eval_time: 10m, expr: 'count(ALERTS{alertname="SealiftReleaseExpiresSoon", alertstate="firing"})', exp_samples: [{ value: 1 }] }
