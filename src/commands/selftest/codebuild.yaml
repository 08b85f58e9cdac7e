name: "@NAME@"
description: Made by `plangate selftest`, which also removes it
provisioners:
  "@NAME@":
    source: {path: ./tf}
    runner: codebuild
    vars: {value: built}
steps:
  - apply: "@NAME@"
