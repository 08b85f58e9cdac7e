# Lets one provisioner plan as a service account that reads, and apply as one that writes.

terraform {
  required_providers {
    google = { source = "hashicorp/google" }
  }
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

variable "project" {
  type = string
}

locals {
  roles = { plan = "roles/viewer", apply = "roles/editor" }
}

resource "google_iam_workload_identity_pool" "plangate" {
  project                   = var.project
  workload_identity_pool_id = "plangate"
}

resource "google_iam_workload_identity_pool_provider" "plangate" {
  project                            = var.project
  workload_identity_pool_id          = google_iam_workload_identity_pool.plangate.workload_identity_pool_id
  workload_identity_pool_provider_id = "plangate"
  attribute_mapping                  = { "google.subject" = "assertion.sub" }
  attribute_condition                = "assertion.team == ${jsonencode(var.team)}"

  oidc {
    issuer_uri = var.issuer
  }
}

resource "google_service_account" "phase" {
  for_each   = local.roles
  project    = var.project
  account_id = "plangate-${each.key}"
}

resource "google_project_iam_member" "phase" {
  for_each = local.roles
  project  = var.project
  role     = each.value
  member   = google_service_account.phase[each.key].member
}

resource "google_service_account_iam_member" "phase" {
  for_each           = local.roles
  service_account_id = google_service_account.phase[each.key].name
  role               = "roles/iam.workloadIdentityUser"
  member             = "principal://iam.googleapis.com/${google_iam_workload_identity_pool.plangate.name}/subject/team:${var.team}:provisioner:${var.provisioner_id}:phase:${each.key}"
}

output "gcp" {
  description = "The provisioner's federation.gcp"
  value = {
    provider = google_iam_workload_identity_pool_provider.plangate.name
    plan     = google_service_account.phase["plan"].email
    apply    = google_service_account.phase["apply"].email
  }
}
