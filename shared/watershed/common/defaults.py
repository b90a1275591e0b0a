"""Default values of options. This module imports quickly, so `watershed --help` can print them."""

from typing import Final

# `watershed keygen`
DEFAULT_SCHEME = "substitution"

# `watershed mark` and `watershed detect`
DEFAULT_TEXT_COLUMN = "text"
DEFAULT_MIN_SIMILARITY = 0.8
DEFAULT_MAX_ATTEMPTS = 6
DEFAULT_PRECISION: Final = "auto"

# `watershed canary`
DEFAULT_CANARY_ENTITIES = 48
# For each entity.
DEFAULT_CANARY_DOCUMENTS = 30

# `watershed serve-marker`
DEFAULT_MARKER_HOST = "127.0.0.1"
DEFAULT_MARKER_PORT = 8080
DEFAULT_MAX_BODY_BYTES = 250_000
DEFAULT_MAX_PENDING = 8
DEFAULT_DRAIN_SECONDS = 120
# The environment variable that holds the service's bearer token.
MARKER_TOKEN_VARIABLE = "WATERSHED_MARKER_TOKEN"

# `watershed audit`
DEFAULT_AUDIT_DIRECTORY = "runs/audit"
DEFAULT_ALPHA = 0.001
# The query budget for each owner.
DEFAULT_QUERIES = 20_000
# The effect of one copy in 100B tokens of pre-training, from `statistics.effects`.
DEFAULT_SMALLEST_EFFECT = 0.53
DEFAULT_CONCURRENCY = 16
DEFAULT_TIMEOUT_SECONDS = 60
# The environment variable that holds the API key of a model server.
DEFAULT_KEY_VARIABLE = "WATERSHED_SERVER_API_KEY"
