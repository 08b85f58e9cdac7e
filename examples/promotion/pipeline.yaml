# One configuration through three environments. Each has its own state, a fresh plan and its own gate.
name: promotion
variables:
  release: v1
provisioners:
  site-dev:
    source: {path: ./site}
    vars: {environment: dev, replicas: 1, release: <+pipeline.variables.release>}
  site-staging:
    extends: site-dev
    vars: {environment: staging, replicas: 2}
  site-prod:
    extends: site-dev
    vars: {environment: prod, replicas: 3}
    approval: {}
    drift: {schedule: "0 6 * * *"}
stages:
  - id: dev
    steps: [{apply: site-dev}]
  - id: staging
    steps:
      - apply: site-staging
      - script: test "$RELEASE" != broken      # your smoke test
        env: {RELEASE: <+provisioner.site-staging.release>}
    on_failure: [{rollback: site-staging}]
  - id: prod
    steps: [{apply: site-prod}]
    on_failure: [{rollback: site-prod}]
