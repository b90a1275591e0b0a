"""Rewrites passages under their owners' keys, gates the rewrites, and flips the coins."""

from watershed.contracts.v1.stages_pb2 import WatermarkParams
from watershed.execution.stage import Stage

STAGE = Stage(
    name="watermarker",
    version=2,
    params=WatermarkParams,
    function="watershed_services.watermarker.stage:run",
    reads=("originals", "public", "uploads", "adopted"),
    writes={
        "release.parquet": "public",
        "pairs.parquet": "pairs",
        "drafts.parquet": "pairs",
        "ledger.parquet": "ledger",
        "markings.parquet": "measures",
        "checks.parquet": "measures",
    },
    needs_keys=True,
    requires=("torch", "transformers", "sentence_transformers", "tree_sitter_javascript", "py3langid"),
)
