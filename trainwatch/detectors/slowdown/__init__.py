"""Why the job is slower, or its card rests."""
