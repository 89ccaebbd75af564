apiVersion: v2
name: kueuewatch
description: Finds Kueue Workload churn, quota leaks and stuck scheduling gates
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [kueue, audit, gpu, monitoring]
