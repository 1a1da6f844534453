# Prometheus alert rules. They expect every node of a cluster to be scraped under one job whose name
# begins with "lockkeeper". docs/operate/monitoring.md has the scrape configuration. Each runbook_url is a
# path in the lockkeeper package: put the address of your own copy before it to make it a link.
groups:
  - name: lockkeeper-cluster
    rules:
      - alert: LockkeeperNoLeader
        expr: max by (job) (lockkeeper_has_leader) == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} has no leader, and grants nothing."
          description: Run `lockkeeper status` to see which members cannot be reached.
          runbook_url: docs/operate/runbook.md#noleader

      - alert: LockkeeperGrantsPaused
        expr: max by (job) (lockkeeper_grants_paused) == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} was restored, and grants no lock for five minutes."
          description: If no old holder can still be at work, run `lockkeeper end-pause`.
          runbook_url: docs/operate/runbook.md#grantspaused

      # Within one cluster the log only grows.
      - alert: LockkeeperClusterBeganAnew
        expr: >-
          max by (job) (lockkeeper_commit_index and lockkeeper_ready == 1)
          < max by (job) (max_over_time(lockkeeper_commit_index[6h] offset 1m))
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} is a new cluster: its log is shorter than it was."
          description: Unless it was restored on purpose, every disk was lost. Restore the last backup.
          runbook_url: docs/operate/runbook.md#clusterbegananew

      - alert: LockkeeperMemberUnreachable
        expr: max by (job, member) (lockkeeper_member_reachable) == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The leader cannot reach {{ $labels.member }}."
          description: The cluster can bear one failure less. Start the member, or replace it.
          runbook_url: docs/operate/runbook.md#memberunreachable

      - alert: LockkeeperMemberLagging
        expr: max by (job, member) (lockkeeper_member_lag_entries) > 1000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.member }} stays over 1,000 log entries behind the leader."
          description: Look at its disk, its CPU and its link to the leader.
          runbook_url: docs/operate/runbook.md#memberlagging

      - alert: LockkeeperFrequentElections
        expr: sum by (job) (increase(lockkeeper_elections_total[15m])) > 8
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} keeps holding elections."
          description: Look for a stalling disk, a starved process or a lossy network.
          runbook_url: docs/operate/runbook.md#frequentelections

      # Every node counts every expiry, so the nodes' counts are not added up.
      - alert: LockkeeperSessionsExpiring
        expr: max by (job) (increase(lockkeeper_session_expiries_total[10m])) > 10
        labels: { severity: warning }
        annotations:
          summary: "More than 10 sessions of {{ $labels.job }} expired in 10 minutes."
          description: Clients are being killed, cut off or stalled, and are losing their locks.
          runbook_url: docs/operate/runbook.md#sessionsexpiring

      # Only the node that was asked counts a refusal. The limits with no setting are met by single bad calls too.
      - alert: LockkeeperRefusing
        expr: >-
          sum by (job, limit) (increase(lockkeeper_refusals_total{limit!="other"}[5m])) > 0
          or sum by (job, limit) (increase(lockkeeper_refusals_total{limit="other"}[5m])) > 100
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} refuses clients for a limit: {{ $labels.limit }}."
          description: The log names each client, under "refused a client for a limit".
          runbook_url: docs/operate/runbook.md#refusing

      - alert: LockkeeperWaitsAbandoned
        expr: max by (job) (increase(lockkeeper_abandoned_waits_total[10m])) > 50
        labels: { severity: warning }
        annotations:
          summary: "More than 50 waits for locks of {{ $labels.job }} were given up in 10 minutes."
          description: Work is timing out. Run `lockkeeper locks --contended` to see behind whom.
          runbook_url: docs/operate/runbook.md#waitsabandoned

      # A node that is cut off keeps its last figure, so only those that are ready count.
      - alert: LockkeeperLongWait
        expr: >-
          max by (job, access_key) (lockkeeper_access_key_oldest_wait_seconds and on (job, instance) lockkeeper_ready == 1) > 900
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "A client with the access key {{ $labels.access_key }} has waited for a lock for {{ $value | humanizeDuration }}."
          description: Run `lockkeeper locks --contended` to see behind whom.
          runbook_url: docs/operate/runbook.md#longwait

      - alert: LockkeeperCommitsSlow
        expr: histogram_quantile(0.9, sum by (job, le) (rate(lockkeeper_commit_seconds_bucket[5m]))) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A tenth of the commits of {{ $labels.job }} take over {{ $value | humanizeDuration }}."
          description: Every grant waits for a commit. Look at the disks, and at the links between the nodes.
          runbook_url: docs/operate/runbook.md#commitsslow

      - alert: LockkeeperDataNearLimit
        expr: max by (job) (lockkeeper_data_bytes / lockkeeper_max_data_bytes) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} holds {{ $value | humanizePercentage }} of the data that it may."
          description: At the limit, new locks and values are refused. Delete keys, or raise max-data-bytes and the nodes' memory.
          runbook_url: docs/operate/runbook.md#datanearlimit

      - alert: LockkeeperSessionsNearLimit
        expr: max by (job) (lockkeeper_sessions / lockkeeper_max_sessions) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} has {{ $value | humanizePercentage }} of the sessions that it may."
          description: Look for a program that never closes its clients, or raise max-sessions.
          runbook_url: docs/operate/runbook.md#sessionsnearlimit

      # It waits for nothing, since a leak can take a key from 80% to its limit in seconds.
      - alert: LockkeeperAccessKeyNearLimit
        expr: max by (job, access_key, limit) (lockkeeper_access_key_used_ratio and on (job, instance) lockkeeper_ready == 1) > 0.8
        labels: { severity: warning }
        annotations:
          summary: "The access key {{ $labels.access_key }} uses {{ $value | humanizePercentage }} of its {{ $labels.limit }}."
          description: Only that key's clients are refused at the limit. Run `lockkeeper usage`, and tell its team.
          runbook_url: docs/operate/runbook.md#accesskeynearlimit

  - name: lockkeeper-nodes
    rules:
      - alert: LockkeeperAllNodesDown
        expr: max by (job) (up{job=~"lockkeeper.*"}) == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "No node of {{ $labels.job }} can be scraped."
          description: The cluster is down, or Prometheus has the wrong access key or CA.
          runbook_url: docs/operate/runbook.md#allnodesdown

      - alert: LockkeeperNodeDown
        expr: up{job=~"lockkeeper.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: Start the node, or read the last line of its log to see why it stopped.
          runbook_url: docs/operate/runbook.md#nodedown

      - alert: LockkeeperNodeNotReady
        expr: lockkeeper_ready == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} runs, but is not a caught-up voter in a quorum."
          description: Run `lockkeeper status` against this node to see why.
          runbook_url: docs/operate/runbook.md#nodenotready

      - alert: LockkeeperNodeWarns
        expr: lockkeeper_warnings > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has something for an operator to fix."
          description: Run `lockkeeper status` against this node to see what.
          runbook_url: docs/operate/runbook.md#nodewarns

      - alert: LockkeeperDiskSlow
        expr: increase(lockkeeper_slow_syncs_total[5m]) > 5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Syncs on {{ $labels.instance }} keep taking over 250 ms."
          description: Find what else uses its disk, or give it a faster one.
          runbook_url: docs/operate/runbook.md#diskslow

      - alert: LockkeeperLogDropped
        expr: increase(lockkeeper_log_lines_dropped_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is dropping log lines."
          description: Whatever reads its standard output has stopped or cannot keep up.
          runbook_url: docs/operate/runbook.md#logdropped

      - alert: LockkeeperConnectionsNearLimit
        expr: lockkeeper_connections / lockkeeper_max_connections > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of the connections that it may."
          description: Raise max-connections, and the limit on open files with it.
          runbook_url: docs/operate/runbook.md#connectionsnearlimit

      # By the longest delay between scrapes: a stall is one sample among hundreds, so the p99 misses it.
      - alert: LockkeeperEventLoopSlow
        expr: quantile_over_time(0.7, nodejs_eventloop_lag_max_seconds[5m]) > 0.25 and on (job, instance) lockkeeper_term
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The event loop of {{ $labels.instance }} keeps stalling."
          description: It is overloaded or short of CPU time, which leads to elections.
          runbook_url: docs/operate/runbook.md#eventloopslow

      - alert: LockkeeperHeapNearLimit
        expr: nodejs_heap_size_used_bytes / lockkeeper_max_heap_bytes > 0.85
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its heap."
          description: The node ends if it runs out. Raise --max-old-space-size, or lower max-data-bytes.
          runbook_url: docs/operate/runbook.md#heapnearlimit

      - alert: LockkeeperCertificateExpiring
        expr: lockkeeper_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The certificate of {{ $labels.instance }} has less than 14 days left."
          description: Replace its files. The node takes them up without a restart.
          runbook_url: docs/operate/runbook.md#certificateexpiring
