terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }

  backend "s3" {
    bucket       = "example-terraform-state"
    key          = "inbox/prod.tfstate"
    region       = "eu-west-1"
    encrypt      = true
    use_lockfile = true
  }
}

provider "aws" {
  region              = "eu-west-1"
  allowed_account_ids = ["444455556666"]

  assume_role {
    role_arn = "arn:aws:iam::444455556666:role/terraform"
  }

  default_tags {
    tags = { Environment = "prod" }
  }
}

module "inbox" {
  source = "../../modules/inbox"
  name   = "inbox-prod"
}

output "queue_arn" {
  value = module.inbox.queue_arn
}
