groups:
  - name: tenon
    rules:
      - alert: TenonHasNoLeader
        expr: absent(leader_election_master_status{name="karpenter-leader-election"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Nothing holds the Lease, so no node is launched."
          description: "Look at the replicas' logs for `failed writing lease`."
      - alert: TenonHasTwoLeaders
        expr: sum(leader_election_master_status{name="karpenter-leader-election"}) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "More than one controller acts on the cluster."
          description: "Tenon and Karpenter must use the same Lease. Set leaderElection.namespace."
      - alert: TenonHasNoStandby
        expr: count(tenon_info{role="leader"}) unless count(tenon_info{role="standby"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "No replica stands by."
          description: "The replicas need two nodes that no NodePool owns, and a volume each."
      - alert: TenonIsNotSynced
        expr: karpenter_cluster_state_synced == 0 or tenon_stale_watches > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A list or watch is broken, so voluntary disruption has stopped."
          description: "Look at the leader's logs for `failed watching`."
      - alert: TenonActorIsBehind
        expr: tenon_mailbox_depth > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.actor }} is {{ $value }} messages behind."
          description: "Give the controller more CPU, or its journal a faster volume."
      - alert: TenonJournalCannotBeWritten
        expr: tenon_journal_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The journal cannot be written, so voluntary disruption has stopped."
          description: "Launches and drains go on. Check the journal's volume."
      - alert: TenonJournalIsOverItsSize
        expr: tenon_journal_size_bytes > tenon_journal_max_size_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Retention cannot keep the journal within its size."
          description: "Look for `could not drop old spans` in the logs, or raise journal.maxSize."
      - alert: TenonJournalWasDamaged
        expr: increase(tenon_journal_damaged_spans_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Retention dropped a damaged or unreadable span, and its later decisions are lost."
          description: "Check the journal's volume."
      - alert: TenonJournalWasSetAside
        expr: time() - (tenon_journal_set_aside_timestamp_seconds > 0) < 86400
        labels: {severity: warning}
        annotations:
          summary: "A replica could not continue its journal, and has started a new one."
          description: "Its log line `set the journal aside` says why, and where the old one is."
      - alert: TenonPodsCannotBePlaced
        expr: tenon_pending_pods{planned="false"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pods fit no node that any pool may launch."
          description: "Their FailedScheduling events say why."
      - alert: TenonCloudCallsFail
        expr: sum by (method) (rate(karpenter_cloudprovider_errors_total[10m])) / sum by (method) (rate(karpenter_cloudprovider_duration_seconds_count[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most {{ $labels.method }} calls to the cloud fail."
          description: "Look at the leader's logs for `call failed`, and run `tenon doctor`."
      - alert: TenonPoolIsNearItsLimit
        expr: karpenter_nodepools_usage / (karpenter_nodepools_limit > 0) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "NodePool {{ $labels.nodepool }} has used over 90% of its {{ $labels.resource_type }} limit."
          description: "At the limit it launches no more nodes."
      - alert: TenonDrainIsStuck
        expr: operator_nodeclaim_termination_current_time_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: "NodeClaim {{ $labels.name }} has been terminating for over an hour."
          description: "Its Node's FailedDraining event names what holds it."
      - alert: TenonCommandsRollBack
        expr: sum(increase(karpenter_voluntary_disruption_queue_failures_total[1h])) > 5
        labels: {severity: warning}
        annotations:
          summary: "Disruption commands keep being rolled back."
          description: "`tenon audit` says why."
