admins: [platform]
groups:
  platform: ["arn:aws:iam::*:user/admin", "github:reviewer", {claims: {sub: job}}, {signed_in: {email: ops@example.com}}]
personal_roles: ["arn:aws:iam::*:role/Pinned"]
teams:
  platform:
    members: [platform]
    view: [platform]
    start: [platform]
    approve: [platform]
    read_sensitive: [platform]
    roles: ["*"]
    secrets: ["*"]
    connectors: ["*"]
    deploy: ["*"]
    registries: ["*"]
    pools: ["*"]
    projects: [shop]
connectors:
  github:
    url: http://127.0.0.1:9/acme
    api: http://127.0.0.1:9/api/v3
    host: github
    username: robot
    token: <+secrets.getValue("token")>
    webhook_secret: <+secrets.getValue("token")>
  ssh: {url: "ssh://git@example.com/acme", ssh_key: '<+secrets.getValue("token")>', known_hosts: example.com ssh-ed25519 AAAA}
  bucket: {url: "s3://sources", role: "arn:aws:iam::111122223333:role/reader"}
policies: ./policy
policy_sets: {releases: ./policy}
checks:
  fmt: "off"
  provisioner_blocks: warn
  external_data: deny
  protected: {level: deny, addresses: [terraform_data.precious], types: [aws_db_instance]}
  deletions: {level: warn, maximum: 5}
registries:
  registry.example.com: {token: '<+secrets.getValue("token")>', mirror: "https://example.com/providers/"}
ca_bundle: ./ca.pem
tools:
  kubectl: {url: "http://127.0.0.1:9/acme/kubectl", sha256: "0000000000000000000000000000000000000000000000000000000000000000", bin: bin, connector: github}
engines:
  terraform:
    default: 1.5.7
    mirror: http://127.0.0.1:9/acme/terraform
    connector: github
    checksums: {1.5.7: "0000000000000000000000000000000000000000000000000000000000000000"}
selectors:
  cluster:
    runner: lambda
    tools: [kubectl]
    env: {ZONE: a}
    role: arn:aws:iam::111122223333:role/script
    roles: {plan: "arn:aws:iam::111122223333:role/plan", apply: "arn:aws:iam::111122223333:role/apply"}
    plan_env: {PHASE: plan}
    apply_env: {PHASE: apply}
    engine: opentofu
infrastructure:
  review: {namespace: <+provisioner.namespace>}
variables: {region: west}
notifications:
  chat: {slack: '<+secrets.getValue("slack")>', "on": [drift], teams: [platform]}
  pager: {webhook: "http://127.0.0.1:9/hook", secret: '<+secrets.getValue("token")>'}
pools:
  hosts: {token: '<+secrets.getValue("token")>', previews: previews}
  previews: {token: '<+secrets.getValue("token")>'}
slow_types: [random_shuffle]
