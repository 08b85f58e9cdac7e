name: "@NAME@"
description: Made by `plangate selftest`, which also removes it
variables: {value: one, then: check}
provisioners:
  "@NAME@":
    source: {path: ./tf}
    runner: lambda
    vars: {value: <+pipeline.variables.value>}
steps:
  - plan: "@NAME@"
  - approval: The self-test approves this itself
  - apply: "@NAME@"
  - id: utilities
    when: <+pipeline.variables.then> == check
    env: {MARK: "/tmp/@NAME@"}
    script: |
      echo '{"ok": true}' > file.json
      tar -czf file.tgz file.json && rm file.json && tar -xzf file.tgz
      find . -name '*.json' | xargs jq -e .ok
      curl --version && unzip -v
      jq -e .ok <(cat file.json)
      set -m
      (env -i sleep 600 >/dev/null 2>&1 & echo $! > "$MARK")
  # Lambda is likely to give this script the sandbox of the one before. A new one has no processes to find.
  - id: strays
    when: <+pipeline.variables.then> == check
    env: {MARK: "/tmp/@NAME@"}
    script: |
      [ -e "$MARK" ] || exit 0
      stray=$(cat "$MARK") && rm "$MARK"
      if grep -qs sleep "/proc/$stray/cmdline"; then
        kill "$stray"
        echo "a process of the script before is still running"
        exit 1
      fi
  - id: fail
    when: <+pipeline.variables.then> == fail
    script: exit 1
  - id: hang
    when: <+pipeline.variables.then> == hang
    script: echo hanging; sleep 600
on_failure:
  - rollback: "@NAME@"
