# Three nodes that replicate one broker. docs/install.md gives the commands.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [group.yaml]
configMapGenerator:
  - name: amqd
    files: [amqd.yaml]
images:
  - {name: amqd, newName: amqd, newTag: latest} # where you have pushed the image
