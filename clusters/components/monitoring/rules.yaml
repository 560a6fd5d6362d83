apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {namespace: nebula-system, name: nebula}
spec:
  groups:
  - name: nebula
    rules:
    - alert: NebulaStuckTermination
      expr: max by (provider) (nebula_stuck_terminations) > 0
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: "{{ $labels.provider }} has not confirmed the end of an instance, which may still be billed."
        runbook_url: https://github.com/nebula-gitops/nebula/blob/main/docs/alerts.md#nebulastucktermination
    - alert: NebulaOrphan
      expr: max by (provider) (nebula_orphan_instances) > 0
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: "Instances on {{ $labels.provider }} run with no NodeClaim, and the sweep is not ending them."
        runbook_url: https://github.com/nebula-gitops/nebula/blob/main/docs/alerts.md#nebulaorphan
    - alert: NebulaProviderDown
      expr: min by (provider) (nebula_provider_up) == 0
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: "Instances on {{ $labels.provider }} can be neither seen nor ended."
        runbook_url: https://github.com/nebula-gitops/nebula/blob/main/docs/alerts.md#nebulaproviderdown
    - alert: NebulaAccrualStalled
      expr: time() - max(nebula_last_accrual_timestamp_seconds) > 600 or absent(nebula_last_accrual_timestamp_seconds)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: "The manager is down, or cannot write the ledger."
        runbook_url: https://github.com/nebula-gitops/nebula/blob/main/docs/alerts.md#nebulaaccrualstalled
    - alert: NebulaLedgerGap
      expr: max(nebula_ledger_gaps) > 0
      labels: {severity: critical}
      annotations:
        summary: "The ledger was lost or restored, and nothing is launched under a budget."
        runbook_url: https://github.com/nebula-gitops/nebula/blob/main/docs/alerts.md#nebulaledgergap
    - alert: NebulaBackupFailing
      expr: min(nebula_backup_up) == 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: "The ledger is not being backed up."
        runbook_url: https://github.com/nebula-gitops/nebula/blob/main/docs/alerts.md#nebulabackupfailing
    - alert: NebulaBillLeak
      expr: max by (provider, resource) (nebula_bill_leak_usd) > 0
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: "{{ $labels.provider }} has billed {{ $labels.resource }}, which is ours, with no run."
        runbook_url: https://github.com/nebula-gitops/nebula/blob/main/docs/alerts.md#nebulabillleak
    - alert: NebulaSyncStale
      expr: min by (name) (nebula_resource_ready{kind="GitSource"}) == 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: "GitSource {{ $labels.name }} is not applying its latest revision."
        runbook_url: https://github.com/nebula-gitops/nebula/blob/main/docs/alerts.md#nebulasyncstale
    - alert: NebulaReportFailed
      expr: min by (name) (nebula_resource_ready{kind="CostReport"}) == 0
      for: 1h
      labels: {severity: warning}
      annotations:
        summary: "CostReport {{ $labels.name }} cannot be published."
        runbook_url: https://github.com/nebula-gitops/nebula/blob/main/docs/alerts.md#nebulareportfailed
    - alert: NebulaBudgetLow
      expr: (min by (pool) (nebula_nodepool_budget_left_usd) > 0) <= 0.2 * max by (pool) (nebula_nodepool_budget_usd)
      labels: {severity: warning}
      annotations:
        summary: "NodePool {{ $labels.pool }} has spent 80% of its budget."
        runbook_url: https://github.com/nebula-gitops/nebula/blob/main/docs/alerts.md#nebulabudgetlow
    - alert: NebulaBudgetExhausted
      expr: min by (pool) (nebula_nodepool_budget_left_usd) <= 0
      labels: {severity: critical}
      annotations:
        summary: "NodePool {{ $labels.pool }} has spent its budget."
        runbook_url: https://github.com/nebula-gitops/nebula/blob/main/docs/alerts.md#nebulabudgetexhausted
    - alert: NebulaTeamBudgetLow
      expr: (min by (budget) (nebula_budget_left_usd) > 0) <= 0.2 * max by (budget) (nebula_budget_usd)
      labels: {severity: warning}
      annotations:
        summary: "80% of Budget {{ $labels.budget }} is spent."
        runbook_url: https://github.com/nebula-gitops/nebula/blob/main/docs/alerts.md#nebulateambudgetlow
    - alert: NebulaTeamBudgetExhausted
      expr: min by (budget) (nebula_budget_left_usd) <= 0
      labels: {severity: warning}
      annotations:
        summary: "Budget {{ $labels.budget }} is spent."
        runbook_url: https://github.com/nebula-gitops/nebula/blob/main/docs/alerts.md#nebulateambudgetexhausted
