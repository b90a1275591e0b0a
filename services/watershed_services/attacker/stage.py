"""The attacker stage's entry point."""

from watershed import plugins
from watershed.attack import Attack, Tools
from watershed.common.digests import derive_seed
from watershed.common.parquet import read_table, replace_text_column, write_table
from watershed.contracts.v1.stages_pb2 import AttackParams
from watershed.contracts.v1.task_pb2 import Summary
from watershed.execution.stage import StageContext


def run(params: AttackParams, context: StageContext) -> Summary:
    """Apply the attack `params.name` to the `text` column of `texts.parquet` in `context.inputs`.

    The table may have any schema with the columns `id` and `text`. Its other columns are copied unchanged.
    """
    attack: Attack = plugins.load("attacks", params.name).model_validate_json(params.params_json)
    table = read_table(context.inputs / "texts.parquet")
    seeds = [derive_seed(params.seed, params.name, row_id) for row_id in table["id"].to_pylist()]
    texts = attack.apply(table["text"].to_pylist(), seeds, Tools(params.models, context.progress))
    write_table(context.outputs / "texts.parquet", replace_text_column(table, texts))
    return Summary(counts={"texts": len(texts)})
