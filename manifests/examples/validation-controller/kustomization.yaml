# kubectl apply -k manifests/examples/validation-controller
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rule.yaml, controller.yaml]
configMapGenerator:
  - {namespace: node-validation, name: burn-in-code, files: [controller.py]}
