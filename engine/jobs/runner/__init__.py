"""The process that takes jobs from the queue, watches over them and keeps their logs."""
