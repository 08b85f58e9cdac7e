# Hands the outputs to a function of yours, and rolls the infrastructure back if that fails.
name: shop
variables:
  function: {description: The ARN of the Lambda function that deploys the application. It must be among the stack's DeployTargets.}
  release: v1
provisioners:
  shop-cluster:
    source: {path: ./cluster}
steps:
  - apply: shop-cluster
  - deploy: {function: <+pipeline.variables.function>}
    input:
      release: <+pipeline.variables.release>
      cluster: <+provisioner.shop-cluster.name>
      zones: <+provisioner.shop-cluster.zones>
on_failure:
  - rollback: shop-cluster
