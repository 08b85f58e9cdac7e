# What the pipeline's references mean here. Put in your own repository and kubectl, then:
#   plangate secret set kubeconfig < ~/.kube/config
#   plangate configure project.yaml
connectors:
  github: {url: "https://example.com/acme"}
tools:
  kubectl:
    url: https://example.com/kubectl
    sha256: "0000000000000000000000000000000000000000000000000000000000000000"
selectors:
  cluster:
    tools: [kubectl]
    env:
      KUBECONFIG: <+secrets.getFile("kubeconfig")>
      KUBE_CONFIG_PATH: <+secrets.getFile("kubeconfig")>
infrastructure:
  review_namespace:
    namespace: <+provisioner.namespace_name>
    releaseName: review-<+INFRA_KEY_SHORT_ID>
