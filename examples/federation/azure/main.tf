# Lets one provisioner plan as a managed identity that reads, and apply as one that writes.

terraform {
  required_providers {
    azurerm = { source = "hashicorp/azurerm", version = ">= 4.74" }
  }
}

provider "azurerm" {
  features {}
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

variable "location" {
  type = string
}

locals {
  roles = { plan = "Reader", apply = "Contributor" }
}

data "azurerm_subscription" "current" {}

# Keep the identities out of what the apply's may change, or it could let others in.
resource "azurerm_resource_group" "identities" {
  name     = "${var.provisioner_id}-identities"
  location = var.location
}

resource "azurerm_resource_group" "managed" {
  name     = var.provisioner_id
  location = var.location
}

resource "azurerm_user_assigned_identity" "phase" {
  for_each            = local.roles
  name                = "${var.provisioner_id}-${each.key}"
  resource_group_name = azurerm_resource_group.identities.name
  location            = var.location
}

resource "azurerm_federated_identity_credential" "phase" {
  for_each                  = local.roles
  name                      = "plangate"
  user_assigned_identity_id = azurerm_user_assigned_identity.phase[each.key].id
  issuer                    = var.issuer
  audience                  = ["api://AzureADTokenExchange"]
  subject                   = "team:${var.team}:provisioner:${var.provisioner_id}:phase:${each.key}"
}

resource "azurerm_role_assignment" "phase" {
  for_each             = local.roles
  scope                = azurerm_resource_group.managed.id
  role_definition_name = each.value
  principal_id         = azurerm_user_assigned_identity.phase[each.key].principal_id
  principal_type       = "ServicePrincipal"
}

output "azure" {
  description = "The provisioner's federation.azure"
  value = {
    tenant       = data.azurerm_subscription.current.tenant_id
    subscription = data.azurerm_subscription.current.subscription_id
    plan         = azurerm_user_assigned_identity.phase["plan"].client_id
    apply        = azurerm_user_assigned_identity.phase["apply"].client_id
  }
}
