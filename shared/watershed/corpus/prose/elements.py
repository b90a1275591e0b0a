"""Classifies HTML elements. An element that is not listed here is an inline container of prose."""

from turbohtml import Element


def _index_reasons(names_by_reason: dict[str, str]) -> dict[str, str]:
    return {name: reason for reason, names in names_by_reason.items() for name in names.split()}


def _split_names(names: str) -> frozenset[str]:
    return frozenset(names.split())


# A reader does not see the content of these elements, so it is not counted.
UNRENDERED_TAGS = _split_names("head title script style template noscript noembed noframes iframe")
# These elements end the paragraph before them and the paragraph inside them.
BLOCK_TAGS = _split_names(
    "address article aside blockquote body br caption center dd details dialog dir div dl dt fieldset "
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr html legend li listing main menu nav "
    "ol p plaintext pre search section summary table ul xmp"
)

_EXCLUDED_TAGS = _index_reasons(
    {
        "heading": "h1 h2 h3 h4 h5 h6 hgroup summary legend dt",
        "block quotation": "blockquote",
        "code": "pre listing plaintext xmp",
        "table": "table",
        "caption": "figure figcaption caption",
        "navigation": "nav menu search dialog",
        "header, footer or sidebar": "header footer aside address",
        "form control": "button select textarea datalist label",
        "embedded content": "svg canvas video audio object rt rp",
    }
)
_EXCLUDED_ROLES = _index_reasons(
    {
        "heading": "heading",
        "block quotation": "blockquote",
        "table": "table grid",
        "caption": "caption figure",
        "navigation": "navigation menu menubar search dialog",
        "header, footer or sidebar": "banner contentinfo complementary",
    }
)
_EXCLUDED_CLASSES = _index_reasons(
    {
        "block quotation": "blockquote pullquote pull-quote",
        "caption": "caption wp-caption wp-caption-text wp-element-caption",
    }
)
_PROTECTED_TAGS = _index_reasons(
    {
        "link": "a",
        "quotation": "q",
        "code": "code kbd samp tt var",
        "math": "math sub sup",
        "emphasis": "em i b strong cite dfn u mark",
        "markup": "abbr acronym data time del ins s strike",
    }
)
_PROTECTED_CLASSES = _index_reasons({"math": "math katex", 'translate="no"': "notranslate"})


def get_exclusion_reason(element: Element) -> str | None:
    """Return why the content of `element` is not body prose, or None if it may be."""
    if element.tag in _EXCLUDED_TAGS:
        return _EXCLUDED_TAGS[element.tag]
    if "hidden" in element.attrs:
        return "hidden element"
    return _find_reason(element, "role", _EXCLUDED_ROLES) or _find_reason(element, "class", _EXCLUDED_CLASSES)


def get_protection_reason(element: Element) -> str | None:
    """Return why the content of `element` is part of its paragraph but not editable, or None."""
    # An anchor with no `href` is a link target. It is often unclosed, and then contains the text after it.
    if (
        element.tag == "a"
        and "href" not in element.attrs
        and ("name" in element.attrs or "id" in element.attrs)
    ):
        return None
    return _PROTECTED_TAGS.get(element.tag) or _find_reason(element, "class", _PROTECTED_CLASSES)


def is_translatable(element: Element, is_parent_translatable: bool) -> bool:
    """Return the translation mode of `element`, which it inherits unless it has a valid `translate`."""
    if "translate" not in element.attrs:
        return is_parent_translatable
    value = (element.attr("translate") or "").strip().lower()
    return {"no": False, "yes": True, "": True}.get(value, is_parent_translatable)


def _find_reason(element: Element, attribute: str, reasons: dict[str, str]) -> str | None:
    names = (element.attr(attribute) or "").lower().split()
    return next((reasons[name] for name in names if name in reasons), None)
