# Name your image here, or in a kustomization of your own that lists this folder as a resource.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - install.yaml
images:
  - name: localhost/node-readiness-webhook
    newName: localhost/node-readiness-webhook
