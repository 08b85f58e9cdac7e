# With `--var acl=public-read` the policy denies the plan, and nothing is applied.
name: guarded
variables:
  acl: private
provisioners:
  assets:
    source: {path: ./bucket}
    vars: {acl: <+pipeline.variables.acl>}
steps:
  - apply: assets
