"""Plans runs, dispatches their tasks to the workers, and serves the API. Its durable state is in S3."""
