"""Identifies the language of a paragraph. It needs the extra `watermarker`."""

# Identification is unreliable on fewer words, and a lexicon rarely matches in another language.
_MIN_WORD_COUNT = 8


def is_in_language(paragraph: str, language: str) -> bool:
    """Return whether `paragraph` is in the ISO 639-1 `language`, or is too short to tell."""
    import py3langid

    if len(paragraph.split()) < _MIN_WORD_COUNT:
        return True
    detected_language, _ = py3langid.classify(paragraph)
    return bool(detected_language == language)
