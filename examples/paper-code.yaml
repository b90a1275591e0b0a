# The paper's experiments on code, with one owner for each corpus. It needs four large GPUs, bubblewrap and
# Node.js. MBJSP is the file mbjsp_release_v1.2.jsonl of Amazon Science's mxeval.
name: paper-code

corpus: {min_words: 3}
owners: {by: synthetic, count: 1, non_members: 0}
splits: {train: 500, held_out: 300}
watermark: {gate: false, twins: false, run_tests: true}

attacks:
- token_drop
- synonyms
- {name: paraphrase, params: {model: meta-llama/Llama-3.1-8B-Instruct}}

fidelity:
  judge: {model: gpt-4o-mini, url: "https://api.openai.com/v1"} # Set WATERSHED_JUDGE_API_KEY.
  perplexity_model: allenai/OLMo-2-1124-7B

# The paper gives no batch size for fine-tuning.
train: {epochs: 3, learning_rate: 2.0e-5, batch_size: 32, processes: 4}
audit: {prompt_tokens: 50}

grid:
  watermark.scheme: [waterfall, kgw, unigram, synthid, gumbel]
  model:
    Llama-8B: {watermark.model: &llama meta-llama/Llama-3.1-8B-Instruct, train.model: *llama}
    Gemma-9B: {watermark.model: &gemma google/gemma-2-9b-it, train.model: *gemma}
  corpus:
    MBPP: {corpus: {dataset: google-research-datasets/mbpp, subset: full, split: [train, validation, test, prompt], layout: mbpp}}
    MBJSP: {corpus: {path: ../data/mbjsp_release_v1.2.jsonl, layout: mbjsp}}

# From "Watershed: A Unified Benchmark for End-to-End Data Provenance Evaluation".
reference:
  data_auroc: # Tables 36 and 37
    columns: [release, token_drop, synonyms, paraphrase]
    rows:
      waterfall, Llama-8B, MBPP: [0.9488, 0.9226, 0.9186, 0.7035]
      waterfall, Gemma-9B, MBPP: [0.9054, 0.7891, 0.7874, 0.7281]
      kgw, Llama-8B, MBPP: [0.9615, 0.9425, 0.9408, 0.6966]
      kgw, Gemma-9B, MBPP: [0.9414, 0.905, 0.9078, 0.802]
      unigram, Llama-8B, MBPP: [0.8527, 0.8079, 0.813, 0.7579]
      unigram, Gemma-9B, MBPP: [0.8039, 0.5968, 0.6024, 0.6992]
      synthid, Llama-8B, MBPP: [0.707, 0.5952, 0.6116, 0.5481]
      synthid, Gemma-9B, MBPP: [0.7786, 0.6412, 0.6456, 0.534]
      gumbel, Llama-8B, MBPP: [0.9847, 0.9495, 0.957, 0.7381]
      gumbel, Gemma-9B, MBPP: [0.8877, 0.7685, 0.7819, 0.5932]
      waterfall, Llama-8B, MBJSP: [0.9288, 0.8542, 0.8477, 0.404]
      waterfall, Gemma-9B, MBJSP: [0.7763, 0.6633, 0.657, 0.3979]
      kgw, Llama-8B, MBJSP: [0.9747, 0.9248, 0.9257, 0.7001]
      kgw, Gemma-9B, MBJSP: [0.8547, 0.8348, 0.8425, 0.5523]
      unigram, Llama-8B, MBJSP: [0.8974, 0.8084, 0.8088, 0.8396]
      unigram, Gemma-9B, MBJSP: [0.8445, 0.719, 0.729, 0.6801]
      synthid, Llama-8B, MBJSP: [0.727, 0.6486, 0.6672, 0.5414]
      synthid, Gemma-9B, MBJSP: [0.7641, 0.5967, 0.6102, 0.5321]
      gumbel, Llama-8B, MBJSP: [0.9645, 0.8756, 0.9056, 0.6423]
      gumbel, Gemma-9B, MBJSP: [0.8967, 0.6949, 0.7067, 0.5062]
  data_tpr_1: # Tables 38 and 41
    columns: [release, token_drop, synonyms, paraphrase]
    rows:
      waterfall, Llama-8B, MBPP: [0.62, 0.518, 0.47, 0.0967]
      waterfall, Gemma-9B, MBPP: [0.224, 0.1, 0.068, 0.03]
      kgw, Llama-8B, MBPP: [0.454, 0.252, 0.248, 0.0233]
      kgw, Gemma-9B, MBPP: [0.308, 0.162, 0.186, 0.05]
      unigram, Llama-8B, MBPP: [0.284, 0.15, 0.152, 0.0967]
      unigram, Gemma-9B, MBPP: [0.14, 0.028, 0.028, 0.0667]
      synthid, Llama-8B, MBPP: [0.202, 0.078, 0.094, 0.0667]
      synthid, Gemma-9B, MBPP: [0.044, 0.03, 0.026, 0.0133]
      gumbel, Llama-8B, MBPP: [0.84, 0.596, 0.628, 0.1033]
      gumbel, Gemma-9B, MBPP: [0.096, 0.032, 0.034, 0]
      waterfall, Llama-8B, MBJSP: [0.42, 0.206, 0.17, 0.0267]
      waterfall, Gemma-9B, MBJSP: [0.164, 0.098, 0.096, 0.0167]
      kgw, Llama-8B, MBJSP: [0.618, 0.354, 0.35, 0.0567]
      kgw, Gemma-9B, MBJSP: [0.062, 0.05, 0.05, 0]
      unigram, Llama-8B, MBJSP: [0.63, 0.362, 0.334, 0.4433]
      unigram, Gemma-9B, MBJSP: [0.056, 0.014, 0.01, 0.0133]
      synthid, Llama-8B, MBJSP: [0.338, 0.212, 0.228, 0.08]
      synthid, Gemma-9B, MBJSP: [0.146, 0.046, 0.046, 0.06]
      gumbel, Llama-8B, MBJSP: [0.64, 0.282, 0.354, 0.0533]
      gumbel, Gemma-9B, MBJSP: [0.208, 0.072, 0.066, 0.0067]
  data_tpr_5: # Tables 39 and 42
    columns: [release, token_drop, synonyms, paraphrase]
    rows:
      waterfall, Llama-8B, MBPP: [0.754, 0.672, 0.642, 0.2133]
      waterfall, Gemma-9B, MBPP: [0.532, 0.276, 0.244, 0.12]
      kgw, Llama-8B, MBPP: [0.792, 0.666, 0.64, 0.09]
      kgw, Gemma-9B, MBPP: [0.67, 0.518, 0.532, 0.1833]
      unigram, Llama-8B, MBPP: [0.598, 0.424, 0.434, 0.34]
      unigram, Gemma-9B, MBPP: [0.308, 0.072, 0.078, 0.1133]
      synthid, Llama-8B, MBPP: [0.338, 0.158, 0.164, 0.1367]
      synthid, Gemma-9B, MBPP: [0.238, 0.106, 0.086, 0.05]
      gumbel, Llama-8B, MBPP: [0.924, 0.782, 0.804, 0.2567]
      gumbel, Gemma-9B, MBPP: [0.43, 0.192, 0.206, 0.0767]
      waterfall, Llama-8B, MBJSP: [0.686, 0.468, 0.438, 0.0633]
      waterfall, Gemma-9B, MBJSP: [0.362, 0.23, 0.204, 0.04]
      kgw, Llama-8B, MBJSP: [0.882, 0.632, 0.62, 0.2]
      kgw, Gemma-9B, MBJSP: [0.308, 0.286, 0.312, 0.0367]
      unigram, Llama-8B, MBJSP: [0.718, 0.528, 0.528, 0.5567]
      unigram, Gemma-9B, MBJSP: [0.226, 0.066, 0.062, 0.0433]
      synthid, Llama-8B, MBJSP: [0.446, 0.3, 0.314, 0.16]
      synthid, Gemma-9B, MBJSP: [0.322, 0.148, 0.158, 0.1167]
      gumbel, Llama-8B, MBJSP: [0.828, 0.536, 0.584, 0.1433]
      gumbel, Gemma-9B, MBJSP: [0.6, 0.256, 0.244, 0.08]
  data_tpr_10: # Tables 40 and 43
    columns: [release, token_drop, synonyms, paraphrase]
    rows:
      waterfall, Llama-8B, MBPP: [0.844, 0.778, 0.778, 0.2967]
      waterfall, Gemma-9B, MBPP: [0.682, 0.386, 0.364, 0.2633]
      kgw, Llama-8B, MBPP: [0.898, 0.81, 0.83, 0.1667]
      kgw, Gemma-9B, MBPP: [0.852, 0.718, 0.714, 0.3633]
      unigram, Llama-8B, MBPP: [0.664, 0.518, 0.546, 0.4267]
      unigram, Gemma-9B, MBPP: [0.44, 0.13, 0.14, 0.1867]
      synthid, Llama-8B, MBPP: [0.414, 0.228, 0.24, 0.1833]
      synthid, Gemma-9B, MBPP: [0.364, 0.162, 0.16, 0.09]
      gumbel, Llama-8B, MBPP: [0.956, 0.846, 0.882, 0.39]
      gumbel, Gemma-9B, MBPP: [0.638, 0.382, 0.404, 0.15]
      waterfall, Llama-8B, MBJSP: [0.794, 0.588, 0.578, 0.0933]
      waterfall, Gemma-9B, MBJSP: [0.462, 0.298, 0.274, 0.0633]
      kgw, Llama-8B, MBJSP: [0.938, 0.764, 0.792, 0.3033]
      kgw, Gemma-9B, MBJSP: [0.494, 0.454, 0.496, 0.11]
      unigram, Llama-8B, MBJSP: [0.772, 0.6, 0.618, 0.6533]
      unigram, Gemma-9B, MBJSP: [0.396, 0.132, 0.15, 0.0767]
      synthid, Llama-8B, MBJSP: [0.496, 0.36, 0.37, 0.2067]
      synthid, Gemma-9B, MBJSP: [0.47, 0.256, 0.266, 0.17]
      gumbel, Llama-8B, MBJSP: [0.9, 0.656, 0.724, 0.2633]
      gumbel, Gemma-9B, MBJSP: [0.712, 0.33, 0.344, 0.1067]
  fidelity: # Tables 44 and 45
    columns: [similarity, faithful, partial, unfaithful, soft_fidelity]
    rows:
      waterfall, Llama-8B, MBPP: [0.917, 0.623, 0.267, 0.11, 0.757]
      waterfall, Gemma-9B, MBPP: [0.917, 0.76, 0.197, 0.043, 0.858]
      kgw, Llama-8B, MBPP: [0.841, 0.39, 0.557, 0.053, 0.668]
      kgw, Gemma-9B, MBPP: [0.85, 0.677, 0.26, 0.063, 0.807]
      unigram, Llama-8B, MBPP: [0.876, 0.563, 0.37, 0.067, 0.748]
      unigram, Gemma-9B, MBPP: [0.872, 0.71, 0.243, 0.047, 0.832]
      synthid, Llama-8B, MBPP: [0.777, 0.047, 0.123, 0.83, 0.108]
      synthid, Gemma-9B, MBPP: [0.851, 0.063, 0.317, 0.62, 0.222]
      gumbel, Llama-8B, MBPP: [0.857, 0.52, 0.4, 0.08, 0.72]
      gumbel, Gemma-9B, MBPP: [0.877, 0.713, 0.253, 0.033, 0.84]
      waterfall, Llama-8B, MBJSP: [0.906, 0.437, 0.393, 0.17, 0.633]
      waterfall, Gemma-9B, MBJSP: [0.809, 0.573, 0.227, 0.2, 0.687]
      kgw, Llama-8B, MBJSP: [0.872, 0.377, 0.487, 0.137, 0.62]
      kgw, Gemma-9B, MBJSP: [0.747, 0.523, 0.25, 0.227, 0.648]
      unigram, Llama-8B, MBJSP: [0.851, 0.453, 0.383, 0.163, 0.645]
      unigram, Gemma-9B, MBJSP: [0.777, 0.617, 0.193, 0.19, 0.713]
      synthid, Llama-8B, MBJSP: [0.652, 0.103, 0.043, 0.853, 0.125]
      synthid, Gemma-9B, MBJSP: [0.689, 0.187, 0.143, 0.67, 0.258]
      gumbel, Llama-8B, MBJSP: [0.89, 0.473, 0.353, 0.173, 0.65]
      gumbel, Gemma-9B, MBJSP: [0.761, 0.503, 0.273, 0.223, 0.64]
  model_auroc: # Tables 46 and 50
    columns: [clean]
    rows:
      waterfall, Llama-8B, MBPP: [0.797]
      waterfall, Gemma-9B, MBPP: [0.94]
      kgw, Llama-8B, MBPP: [0.882]
      kgw, Gemma-9B, MBPP: [0.813]
      unigram, Llama-8B, MBPP: [0.718]
      unigram, Gemma-9B, MBPP: [0.928]
      synthid, Llama-8B, MBPP: [0.509]
      synthid, Gemma-9B, MBPP: [0.67]
      gumbel, Llama-8B, MBPP: [0.778]
      gumbel, Gemma-9B, MBPP: [0.705]
      waterfall, Llama-8B, MBJSP: [0.739]
      waterfall, Gemma-9B, MBJSP: [0.965]
      kgw, Llama-8B, MBJSP: [0.83]
      kgw, Gemma-9B, MBJSP: [0.764]
      unigram, Llama-8B, MBJSP: [0.698]
      unigram, Gemma-9B, MBJSP: [0.965]
      synthid, Llama-8B, MBJSP: [0.54]
      synthid, Gemma-9B, MBJSP: [0.584]
      gumbel, Llama-8B, MBJSP: [0.752]
      gumbel, Gemma-9B, MBJSP: [0.764]
  model_tpr: # Tables 47 to 49, and 51 to 53
    columns: [1%, 5%, 10%]
    rows:
      waterfall, Llama-8B, MBPP: [0.055, 0.265, 0.425]
      waterfall, Gemma-9B, MBPP: [0.15, 0.763, 0.893]
      kgw, Llama-8B, MBPP: [0.4, 0.585, 0.675]
      kgw, Gemma-9B, MBPP: [0.25, 0.5, 0.603]
      unigram, Llama-8B, MBPP: [0.17, 0.335, 0.405]
      unigram, Gemma-9B, MBPP: [0.47, 0.78, 0.853]
      synthid, Llama-8B, MBPP: [0.013, 0.107, 0.197]
      synthid, Gemma-9B, MBPP: [0.013, 0.16, 0.25]
      gumbel, Llama-8B, MBPP: [0.077, 0.353, 0.53]
      gumbel, Gemma-9B, MBPP: [0.04, 0.217, 0.36]
      waterfall, Llama-8B, MBJSP: [0.03, 0.225, 0.33]
      waterfall, Gemma-9B, MBJSP: [0.713, 0.887, 0.913]
      kgw, Llama-8B, MBJSP: [0.22, 0.51, 0.635]
      kgw, Gemma-9B, MBJSP: [0.263, 0.387, 0.487]
      unigram, Llama-8B, MBJSP: [0.285, 0.415, 0.503]
      unigram, Gemma-9B, MBJSP: [0.767, 0.89, 0.93]
      synthid, Llama-8B, MBJSP: [0.01, 0.057, 0.12]
      synthid, Gemma-9B, MBJSP: [0.01, 0.07, 0.147]
      gumbel, Llama-8B, MBJSP: [0.08, 0.217, 0.373]
      gumbel, Gemma-9B, MBJSP: [0.26, 0.397, 0.49]
