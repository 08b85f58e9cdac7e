name: "@ID@"
description: Every release must go on running this
variables: {value: v1}
provisioners:
  "@ID@":
    source: {path: ./tf}
    vars: {value: <+pipeline.variables.value>}
    export_text: true
    drift: {schedule: "0 6 1 1 *"}
steps:
  - plan: "@ID@"
  - approval: Go on?
  - apply: "@ID@"
  - script: echo "seen=$VALUE" >> "$PLANGATE_OUTPUT"; [ "$VALUE" != broken ]
    env: {VALUE: <+provisioner.@ID@.value>}
on_failure:
  - rollback: "@ID@"
