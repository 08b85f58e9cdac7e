package buckets

deny contains sprintf("%s would be public", [change.address]) if {
	some change in input.resource_changes
	change.change.after.input.acl == "public-read"
}
