"""The operator's rules for the endpoints that an audit may query, and for the API keys that they receive."""

from watershed.cluster.settings import Settings
from watershed.common.defaults import DEFAULT_KEY_VARIABLE
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.errors import WatershedError, format_suggestion


def authorize_endpoint(settings: Settings, tenant: str, server: GenerateParams.Server) -> str | None:
    """Return the name of the API key that `tenant` sends to the foreign `server`, or None for no key.

    On a cluster, `key_variable` names one of the tenant's API keys, and never an environment variable. Raise
    `WatershedError` unless `settings` allow the URL, and bind that key to it. The default key is optional.
    """
    if server.url not in settings.endpoints:
        raise WatershedError(
            f"The endpoint allowlist does not contain {server.url}. "
            f"{format_suggestion(server.url, settings.endpoints)}"
        )
    key_name = server.foreign.key_variable
    bound_names = [name for name, url in settings.api_key_urls.get(tenant, {}).items() if url == server.url]
    if key_name in bound_names:
        return key_name
    if key_name in ("", DEFAULT_KEY_VARIABLE):
        return None
    raise WatershedError(
        f"This token has no API key named {key_name} for {server.url}. Ask the operator to add it, or change "
        f"api_key_variable. {format_suggestion(key_name, bound_names)}"
    )
