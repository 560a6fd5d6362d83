# For promtool. Each case lists every alert that fires at that moment.
rule_files: [rules.yaml, dashboard.yaml]
tests:
- name: short troubles pass, and lasting ones fire
  interval: 1m
  input_series:
  - {series: nebula_last_accrual_timestamp_seconds, values: 0+60x90}
  - {series: 'nebula_stuck_terminations{provider="lasting"}', values: 1x90}
  - {series: 'nebula_stuck_terminations{provider="short"}', values: 1x3 0x90}
  - {series: 'nebula_orphan_instances{provider="lasting"}', values: 6x90}
  - {series: 'nebula_orphan_instances{provider="short"}', values: 1x3 0x90}
  - {series: 'nebula_resource_ready{kind="GitSource",name="broken"}', values: 0x90}
  - {series: 'nebula_resource_ready{kind="GitSource",name="mended"}', values: 0x10 1x90}
  - {series: 'nebula_resource_ready{kind="CostReport",name="weekly"}', values: 0x90}
  - {series: 'nebula_provider_up{provider="lasting"}', values: 0x90}
  - {series: 'nebula_provider_up{provider="short"}', values: 0x3 1x90}
  - {series: nebula_ledger_gaps, values: 0x30 1x60}
  - {series: nebula_backup_up, values: 0x90}
  - {series: 'nebula_bill_leak_usd{provider="lasting",resource="i-1"}', values: 55x90}
  - {series: 'nebula_bill_leak_usd{provider="short",resource="i-2"}', values: 55x5 stale}
  promql_expr_test:
  - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
  - expr: count by (alertname, provider, name) (ALERTS{alertstate="firing"})
    eval_time: 61m
    exp_samples:
    - {labels: '{alertname="NebulaStuckTermination",provider="lasting"}', value: 1}
    - {labels: '{alertname="NebulaOrphan",provider="lasting"}', value: 1}
    - {labels: '{alertname="NebulaProviderDown",provider="lasting"}', value: 1}
    - {labels: '{alertname="NebulaSyncStale",name="broken"}', value: 1}
    - {labels: '{alertname="NebulaReportFailed",name="weekly"}', value: 1}
    - {labels: '{alertname="NebulaLedgerGap"}', value: 1}
    - {labels: '{alertname="NebulaBackupFailing"}', value: 1}
    - {labels: '{alertname="NebulaBillLeak",provider="lasting"}', value: 1}
- name: a budget is low, and then spent
  interval: 1m
  input_series:
  - {series: nebula_last_accrual_timestamp_seconds, values: 0+60x9}
  - {series: 'nebula_nodepool_budget_usd{pool="training"}', values: 100x9}
  - {series: 'nebula_nodepool_budget_left_usd{pool="training"}', values: 21 20 0}
  promql_expr_test:
  - {expr: ALERTS, eval_time: 0m, exp_samples: []}
  - {expr: 'count by (alertname, pool) (ALERTS)', eval_time: 1m, exp_samples: [{labels: '{alertname="NebulaBudgetLow",pool="training"}', value: 1}]}
  - {expr: 'count by (alertname, pool) (ALERTS)', eval_time: 2m, exp_samples: [{labels: '{alertname="NebulaBudgetExhausted",pool="training"}', value: 1}]}
- name: a team's budget is low, and then spent
  interval: 1m
  input_series:
  - {series: nebula_last_accrual_timestamp_seconds, values: 0+60x9}
  - {series: 'nebula_budget_usd{budget="vision"}', values: 100x9}
  - {series: 'nebula_budget_left_usd{budget="vision"}', values: 21 20 0}
  promql_expr_test:
  - {expr: ALERTS, eval_time: 0m, exp_samples: []}
  - {expr: 'count by (alertname, budget) (ALERTS)', eval_time: 1m, exp_samples: [{labels: '{alertname="NebulaTeamBudgetLow",budget="vision"}', value: 1}]}
  - {expr: 'count by (alertname, budget) (ALERTS)', eval_time: 2m, exp_samples: [{labels: '{alertname="NebulaTeamBudgetExhausted",budget="vision"}', value: 1}]}
- name: accrual stops, and then the manager does
  interval: 1m
  input_series:
  - {series: nebula_last_accrual_timestamp_seconds, values: 0x20}
  promql_expr_test:
  - {expr: 'ALERTS{alertstate="firing"}', eval_time: 15m, exp_samples: []}
  - {expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 17m, exp_samples: &stalled [{labels: '{alertname="NebulaAccrualStalled"}', value: 1}]}
  - {expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 60m, exp_samples: *stalled}
