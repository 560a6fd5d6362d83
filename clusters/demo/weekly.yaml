apiVersion: nebula.inftyai.com/v1alpha1
kind: CostReport
metadata:
  name: weekly
spec:
  sourceRef:
    name: fleet
  period: Weekly
  schedule: "0 8 * * MON"
  timeZone: UTC
  groupBy: [team]
  statementsBy: team
  proposeSavings: true
  labels: [cost-report, made-up data]
