data "aws_caller_identity" "current" {}

resource "aws_s3_bucket" "uploads" {
  bucket = "${var.name}-${data.aws_caller_identity.current.account_id}"
}

resource "aws_sqs_queue" "announcements" {
  name                      = var.name
  message_retention_seconds = var.keep_days * 24 * 60 * 60
}

data "aws_iam_policy_document" "trust" {
  statement {
    actions = ["sts:AssumeRole"]

    principals {
      type        = "Service"
      identifiers = ["lambda.amazonaws.com"]
    }
  }
}

resource "aws_iam_role" "reader" {
  name               = "${var.name}-reader"
  assume_role_policy = data.aws_iam_policy_document.trust.json
}
