"""Local stand-ins for model providers, written from their SDKs, specifications and source.

They import nothing from Watershed's client, so they check it independently. Usage:

    with run_provider(Ollama(model)) as provider:
        watershed.audit(key, ledger, **provider.suspect)
"""
