"""One file for each launcher, scheduler or container runtime that may start a job."""
