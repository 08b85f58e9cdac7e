variable "name" {
  description = "Starts the name of everything that the module makes."
  type        = string
}

variable "keep_days" {
  description = "How long a message waits for its reader."
  type        = number
  default     = 4
}
