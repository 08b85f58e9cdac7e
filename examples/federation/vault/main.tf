# Lets one provisioner's plans read its secrets, and its applies write them.

terraform {
  required_providers {
    vault = { source = "hashicorp/vault" }
  }
}

provider "vault" {
  address = var.address
}

variable "issuer" {
  description = "The Issuer output of the plangate stack"
  type        = string
}

variable "team" {
  description = "The pipeline's team, or \"\" if the project has no teams"
  type        = string
}

variable "provisioner_id" {
  description = "The provisioner's identifier"
  type        = string
}

variable "address" {
  description = "Vault's address, exactly as the pipeline will have it"
  type        = string
}

variable "token_seconds" {
  description = "How long a job's Vault token lasts between renewals"
  type        = number
  default     = 600
}

locals {
  capabilities = { plan = ["read"], apply = ["create", "read", "update", "delete"] }
}

resource "vault_jwt_auth_backend" "plangate" {
  path               = "jwt"
  oidc_discovery_url = var.issuer
  bound_issuer       = var.issuer
}

resource "vault_policy" "phase" {
  for_each = local.capabilities
  name     = "${var.provisioner_id}-${each.key}"
  policy = jsonencode({
    path = { "secret/+/${var.provisioner_id}/*" = { capabilities = each.value } }
  })
}

# Vault's default policy lets the job renew and revoke its own token.
resource "vault_jwt_auth_backend_role" "phase" {
  for_each        = local.capabilities
  backend         = vault_jwt_auth_backend.plangate.path
  role_name       = "${var.provisioner_id}-${each.key}"
  role_type       = "jwt"
  user_claim      = "sub"
  bound_audiences = [var.address]
  bound_subject   = "team:${var.team}:provisioner:${var.provisioner_id}:phase:${each.key}"
  token_policies  = [vault_policy.phase[each.key].name]
  token_ttl       = var.token_seconds
  token_max_ttl   = 8 * 3600
}

output "vault" {
  description = "The provisioner's federation.vault"
  value = {
    address = var.address
    plan    = vault_jwt_auth_backend_role.phase["plan"].role_name
    apply   = vault_jwt_auth_backend_role.phase["apply"].role_name
  }
}
