name: "@NAME@"
description: Made by `plangate selftest`, which also removes it
provisioners:
  "@NAME@":
    environment: selftest
    source: {path: ./tf}
    runner: lambda
    vars: {value: unwell}
rollout:
  - environments: [selftest]
    then:
      - watch: {checks: true, for: 10s}
