# For `promtool test rules`.
rule_files: [../deploy/chart/files/alerts.yaml]
tests:
  - name: a healthy pair sets nothing off, and each fault its own alert
    interval: 1m
    input_series:
      - series: leader_election_master_status{name="karpenter-leader-election",pod="tenon-0"}
        values: 1x40 0x20
      - series: leader_election_master_status{name="karpenter-leader-election",pod="tenon-1"}
        values: 0x60
      - series: tenon_info{role="leader",pod="tenon-0"}
        values: 1x60
      - series: tenon_info{role="standby",pod="tenon-1"}
        values: 1x60
      - series: tenon_journal_writable{pod="tenon-0"}
        values: 1x50 0x10
      - series: karpenter_nodepools_usage{nodepool="off",resource_type="cpu"}
        values: 4x60
      - series: karpenter_nodepools_limit{nodepool="off",resource_type="cpu"}
        values: 0x60
    promql_expr_test:
      - expr: ALERTS
        eval_time: 40m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 55m
        exp_samples:
          - {labels: '{alertname="TenonHasNoLeader"}', value: 1}
          - {labels: '{alertname="TenonJournalCannotBeWritten"}', value: 1}
  - name: a journal that was set aside is news for a day, whenever the replica restarts
    interval: 1m
    input_series:
      - series: tenon_journal_set_aside_timestamp_seconds{pod="tenon-0"}
        values: 0x10 600x1500
    promql_expr_test:
      - expr: count(ALERTS{alertname="TenonJournalWasSetAside"})
        eval_time: 5m
        exp_samples: []
      - expr: count(ALERTS{alertname="TenonJournalWasSetAside",alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: "{}", value: 1}]
      - expr: count(ALERTS{alertname="TenonJournalWasSetAside"})
        eval_time: 25h
        exp_samples: []
