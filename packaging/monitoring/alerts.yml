# Prometheus alert rules for what `sacache metrics` prints. Name this file under rule_files in prometheus.yml.
# The waits assume that the metrics are written every minute, as by sacache-metrics.timer.
groups:
  - name: sacache
    rules:
      - alert: SacacheAgentDown
        expr: sacache_health{check="agent"} > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "No sacache agent answers on {{ $labels.instance }}"
          description: Programs ask the SA themselves. See `systemctl status sacache` there.

      - alert: SacacheAgentRestarting
        expr: resets(sacache_agent_uptime_seconds[1h]) >= 3
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "The sacache agent on {{ $labels.instance }} keeps restarting"
          description: It may crash, or hang until the watchdog ends it. See `journalctl -u sacache` there.

      - alert: SacacheNoPort
        expr: sacache_health{check="no_port"} > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "sacache serves no port on {{ $labels.instance }}"
          description: The adapter or its driver is missing, or no port can be opened.

      - alert: SacachePortDown
        expr: sacache_health{check="port_down"} > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "An InfiniBand port is down on {{ $labels.instance }}"
          description: Run `sacache health` there to see which.

      - alert: SacachePortRemoved
        expr: sacache_health{check="port_removed"} > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "An InfiniBand device has gone from {{ $labels.instance }}"
          description: If that was intended, `sacache reload` there clears this alert.

      - alert: SacachePortUnserved
        expr: sacache_health{check="port_unserved"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "sacache cannot serve a port on {{ $labels.instance }}"
          description: Run `sacache health` there to see why.

      # One alert for the cluster, since the SA and the publisher fail for all hosts at once.
      - alert: SacacheSaSilent
        expr: count without (instance) (sacache_health{check="sa_silent"} > 0)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The SA does not answer {{ $value }} hosts"
          description: Cached answers lapse, and new connections then fail. Check the subnet manager.

      - alert: SacachePublisherStale
        expr: count without (instance) (sacache_health{check="publisher"} > 0)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} hosts have no current tables from the publisher"
          description: They fall back to single queries at the SA. Check `sacache publish` and the web servers.

      - alert: SacacheHoldsBroken
        expr: sacache_health{check="broken_holds"} > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "A program on {{ $labels.instance }} has lost a multicast group"
          description: The membership could not be restored at the SA. `sacache groups` there names the process.

      - alert: SacacheNoticesLost
        expr: sacache_health{check="notices"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "sacache on {{ $labels.instance }} gets or relays no notices"
          description: Without notices, answers are kept for 30 s at most. Run `sacache health` there to see why.

      - alert: SacacheConfigRejected
        expr: sacache_health{check="config"} > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "sacache on {{ $labels.instance }} has rejected its config"
          description: Run `sacache agent --check` there, fix the file, and reload or start the service.

      - alert: SacacheNetlinkFailed
        expr: sacache_health{check="netlink"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "sacache on {{ $labels.instance }} does not answer the kernel's path queries"
          description: The usual cause is that the drop-in netlink.conf is missing.

      # The exporter goes on serving an old file, which would keep all the other alerts quiet.
      - alert: SacacheMetricsStale
        expr: changes(sacache_metrics_timestamp_seconds[5m]) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The sacache metrics of {{ $labels.instance }} are no longer written"
          description: See `systemctl status sacache-metrics.timer sacache-metrics.service` there.
