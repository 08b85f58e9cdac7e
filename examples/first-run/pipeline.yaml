# With no steps, each provisioner gets a stage of plan, approval and apply.
name: first-run
description: A pretend service that needs no cloud account
variables:
  release: v1
  replicas: 2
provisioners:
  first-run:
    source: {path: ./service}
    vars:
      release: <+pipeline.variables.release>
      replicas: <+pipeline.variables.replicas>
