"""What trainwatch does to a job, and only when it was asked to."""
