"""Maps a URL to its registered domain, which identifies the owner."""

from functools import cache

from tldextract import TLDExtract


@cache
def _get_extractor() -> TLDExtract:
    # Only the bundled public suffix list is used, so that a run is reproducible and needs no network.
    # Private suffixes distinguish two blogs on one hosting service.
    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)


def get_registered_domain(url: str) -> str:
    """Return the lowercase domain of `url` one level below its public suffix, or "" if it has none."""
    extractor = _get_extractor()
    return extractor(url.lower()).top_domain_under_public_suffix
