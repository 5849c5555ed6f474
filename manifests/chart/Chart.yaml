apiVersion: v2
name: node-readiness-webhook
description: Keep new Kubernetes nodes free of work until their agents are ready, in dependency order.
type: application
# The only place that states the version. The wheel and the image tag take it from here.
version: &version 0.2.0
appVersion: *version
kubeVersion: ">=1.30.0-0"
