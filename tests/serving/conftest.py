"""The fixtures of the marking service's tests."""

from tests.support.owner_fixtures import marker, owner  # noqa: F401
