output "bucket" {
  description = "Where uploads go."
  value       = aws_s3_bucket.uploads.bucket
}

output "queue_arn" {
  description = "Where senders announce their uploads."
  value       = aws_sqs_queue.announcements.arn
}
