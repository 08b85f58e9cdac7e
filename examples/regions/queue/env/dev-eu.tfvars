env    = "dev"
region = "eu"
