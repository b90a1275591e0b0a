"""Runs the stages as services on Kafka and S3. It requires the `cluster` extra."""
