env    = "prod"
region = "eu"
