"""The subprocess that runs the waterfall package for `waterfall_client`, under an older transformers."""

import json
import sys

import numpy as np
import torch
import transformers
from waterfall.WatermarkerBase import Watermarker


def main(model: str) -> None:
    """Load `model`, then answer each JSON line on stdin with the mean q score of the generated texts."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModelForCausalLM.from_pretrained(model).eval()
    network.generation_config.eos_token_id = None
    for line in sys.stdin:
        seed, prompts, watermark_options, generation_options = json.loads(line)
        torch.manual_seed(seed)
        watermarker = Watermarker(tokenizer, network, id=seed, **watermark_options)
        inputs = [torch.tensor(prompt) for prompt in prompts]
        output = watermarker.generate(
            tokd_inputs=inputs, return_tokens=True, discard_incomplete=False, **generation_options
        )
        token_counts = np.vstack(watermarker.get_cumulative_token_count(seed, output["tokens"]))
        q_scores = watermarker.watermarking_fn.q(token_counts, k_p=[watermark_options["k_p"]])[0]
        print(q_scores.mean(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
