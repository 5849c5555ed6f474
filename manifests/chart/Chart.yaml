apiVersion: v2
name: node-readiness-webhook
description: Keep new Kubernetes nodes free of work until their agents are ready, in dependency order.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
