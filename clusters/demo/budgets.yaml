apiVersion: nebula.inftyai.com/v1alpha1
kind: Budget
metadata:
  name: vision
spec:
  selector:
    costLabels: {team: vision}
  usd: 2000
  period: Weekly
  limits: {gpus: 16}
---
apiVersion: nebula.inftyai.com/v1alpha1
kind: Budget
metadata:
  name: language
spec:
  selector:
    costLabels: {team: language}
  usd: 1500
  period: Weekly
  onExhausted: Warn
---
apiVersion: nebula.inftyai.com/v1alpha1
kind: Budget
metadata:
  name: speech
spec:
  selector:
    costLabels: {team: speech}
  usd: 12000
  period: Quarterly
