"""The worker's side of a job: the fork server, the session and serialization."""
