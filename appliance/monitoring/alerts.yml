# Prometheus's rules for a depot. See docs/monitoring.md.
groups:
  # From `serve --admin-listen`, scraped as the job `sealift`.
  - name: sealift-serve
    rules:
      - alert: SealiftDown
        expr: up{job="sealift"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The depot does not answer"
          action: "Start sealift-depot serve, and read its log."
      - alert: SealiftUnhealthy
        expr: sealift_serve_healthy == 0 or sealift_serve_damaged_channels > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The depot cannot serve some or all channels"
          action: "Run sealift-depot status."
      - alert: SealiftErrors
        expr: increase(sealift_serve_errors_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Clients are getting errors"
          action: "Read the server's log, and run sealift-depot fsck."
      - alert: SealiftAtLimit
        expr: rate(sealift_serve_refusals_total{reason="limit"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Connections are being turned away"
          action: "The server's log names the limit to raise."
      - alert: SealiftBlockedPackageWanted
        expr: increase(sealift_serve_refusals_total{reason="blocked"}[1h]) > 0
        labels: { severity: info }
        annotations:
          summary: "Some run asks for a blocked package"
          action: "sealift-depot report names the run."
  # From `status --check --prometheus`, by the node exporter's textfile collector.
  - name: sealift-status
    rules:
      - alert: SealiftCheckFails
        expr: sealift_check_problems > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "status --check finds a problem: {{ $labels.cause }}"
          action: "Run sealift-depot status --check."
      - alert: SealiftCheckMissing
        expr: time() - sealift_check_timestamp_seconds > 3600 or absent(sealift_check_timestamp_seconds)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "status --check has not run, or cannot read the store"
          action: "Run it by hand, and look at its timer."
      - alert: SealiftReleaseExpiresSoon
        expr: sealift_release_expires_timestamp_seconds - time() < 7 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The release of {{ $labels.channel }} expires within a week"
          action: "Ask for a renewal from sealift build."
