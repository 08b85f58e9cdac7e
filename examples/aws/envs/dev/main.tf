terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }

  backend "s3" {
    bucket       = "example-terraform-state"
    key          = "inbox/dev.tfstate"
    region       = "eu-west-1"
    encrypt      = true
    use_lockfile = true
  }
}

provider "aws" {
  region              = "eu-west-1"
  allowed_account_ids = ["111122223333"]

  assume_role {
    role_arn = "arn:aws:iam::111122223333:role/terraform"
  }

  default_tags {
    tags = { Environment = "dev" }
  }
}

module "inbox" {
  source = "../../modules/inbox"
  name   = "inbox-dev"
}

output "queue_arn" {
  value = module.inbox.queue_arn
}
