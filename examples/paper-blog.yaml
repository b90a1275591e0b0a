# The paper's experiments on the Blog Authorship Corpus (Schler et al., 2006), which is for non-commercial
# research. Get it yourself: the zip of XML files, their folder, or blogtext.csv. It needs four large GPUs.
name: paper-blog

corpus: {path: ../data/blogs.zip, min_words: 100, max_words: 1500}
# The paper does not name its twenty bloggers. These are the twenty with the most posts.
owners: {column: id, count: 20, non_members: 0}
splits: {train: 500, held_out: 15}
watermark: {gate: false, twins: false}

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
membership: true
utility: true

grid:
  watermark.scheme: [waterfall, kgw, unigram, synthid, gumbel]
  model:
    Llama-8B: {watermark.model: &llama meta-llama/Llama-3.1-8B-Instruct, train.model: *llama}
    Gemma-9B: {watermark.model: &gemma google/gemma-2-9b-it, train.model: *gemma}
    # The paper gives these two models' sizes, but not their version.
    Qwen-7B: {watermark.model: &qwen7 Qwen/Qwen2.5-7B-Instruct, train.model: *qwen7, attacks: []}
    Qwen-14B: {watermark.model: &qwen14 Qwen/Qwen2.5-14B-Instruct, train.model: *qwen14, attacks: []}

# From "Watershed: A Unified Benchmark for End-to-End Data Provenance Evaluation".
reference:
  data_auroc: # Table 22
    columns: [release, token_drop, synonyms, paraphrase]
    rows:
      waterfall, Llama-8B: [1, 1, 1, 0.961]
      waterfall, Gemma-9B: [1, 0.9995, 0.9993, 0.8094]
      kgw, Llama-8B: [1, 0.9998, 0.9998, 0.8871]
      kgw, Gemma-9B: [0.9986, 0.9895, 0.9875, 0.705]
      unigram, Llama-8B: [0.9878, 0.9821, 0.9798, 0.8159]
      unigram, Gemma-9B: [0.9654, 0.9412, 0.9407, 0.7579]
      synthid, Llama-8B: [0.9965, 0.978, 0.9847, 0.6708]
      synthid, Gemma-9B: [0.9817, 0.9034, 0.9068, 0.5743]
      gumbel, Llama-8B: [0.994, 0.9864, 0.9845, 0.7751]
      gumbel, Gemma-9B: [0.9863, 0.9468, 0.9541, 0.6495]
  data_tpr_1: # Table 29
    columns: [release, token_drop, synonyms, paraphrase]
    rows:
      waterfall, Llama-8B: [1, 1, 1, 0.7133]
      waterfall, Gemma-9B: [1, 0.986, 0.986, 0.24]
      kgw, Llama-8B: [0.998, 0.996, 0.996, 0.4667]
      kgw, Gemma-9B: [0.982, 0.84, 0.838, 0.16]
      unigram, Llama-8B: [0.812, 0.74, 0.718, 0.2433]
      unigram, Gemma-9B: [0.494, 0.336, 0.32, 0.0467]
      synthid, Llama-8B: [0.95, 0.752, 0.786, 0.1067]
      synthid, Gemma-9B: [0.868, 0.524, 0.532, 0.1067]
      gumbel, Llama-8B: [0.956, 0.892, 0.896, 0.2033]
      gumbel, Gemma-9B: [0.862, 0.6, 0.618, 0.07]
  data_tpr_5: # Table 30
    columns: [release, token_drop, synonyms, paraphrase]
    rows:
      waterfall, Llama-8B: [1, 1, 1, 0.83]
      waterfall, Gemma-9B: [1, 0.998, 0.996, 0.3767]
      kgw, Llama-8B: [1, 1, 1, 0.6067]
      kgw, Gemma-9B: [0.996, 0.944, 0.944, 0.26]
      unigram, Llama-8B: [0.936, 0.908, 0.894, 0.34]
      unigram, Gemma-9B: [0.808, 0.702, 0.692, 0.16]
      synthid, Llama-8B: [0.988, 0.914, 0.942, 0.2667]
      synthid, Gemma-9B: [0.936, 0.714, 0.728, 0.2033]
      gumbel, Llama-8B: [0.986, 0.958, 0.952, 0.3333]
      gumbel, Gemma-9B: [0.938, 0.764, 0.8, 0.18]
  data_tpr_10: # Table 31
    columns: [release, token_drop, synonyms, paraphrase]
    rows:
      waterfall, Llama-8B: [1, 1, 1, 0.8867]
      waterfall, Gemma-9B: [1, 1, 1, 0.5767]
      kgw, Llama-8B: [1, 1, 1, 0.69]
      kgw, Gemma-9B: [0.996, 0.976, 0.968, 0.3467]
      unigram, Llama-8B: [0.97, 0.962, 0.948, 0.52]
      unigram, Gemma-9B: [0.936, 0.868, 0.88, 0.3933]
      synthid, Llama-8B: [0.994, 0.942, 0.97, 0.3567]
      synthid, Gemma-9B: [0.95, 0.77, 0.78, 0.2433]
      gumbel, Llama-8B: [0.992, 0.984, 0.976, 0.47]
      gumbel, Gemma-9B: [0.968, 0.85, 0.868, 0.2233]
  separability: # Table 24
    columns: [auroc]
    rows:
      waterfall, Llama-8B: [1]
      waterfall, Gemma-9B: [1]
      kgw, Llama-8B: [0.994]
      kgw, Gemma-9B: [0.982]
      unigram, Llama-8B: [0.998]
      unigram, Gemma-9B: [0.991]
      synthid, Llama-8B: [0.997]
      synthid, Gemma-9B: [0.968]
      gumbel, Llama-8B: [0.996]
      gumbel, Gemma-9B: [0.985]
  fidelity: # Table 23
    columns: [similarity, faithful, partial, unfaithful, soft_fidelity]
    rows:
      waterfall, Llama-8B: [0.864, 0.44, 0.557, 0.003, 0.718]
      waterfall, Gemma-9B: [0.852, 0.517, 0.467, 0.017, 0.75]
      kgw, Llama-8B: [0.839, 0.523, 0.47, 0.007, 0.758]
      kgw, Gemma-9B: [0.828, 0.567, 0.427, 0.007, 0.78]
      unigram, Llama-8B: [0.832, 0.523, 0.463, 0.013, 0.755]
      unigram, Gemma-9B: [0.825, 0.567, 0.43, 0.003, 0.782]
      synthid, Llama-8B: [0.834, 0.47, 0.52, 0.01, 0.73]
      synthid, Gemma-9B: [0.833, 0.58, 0.41, 0.01, 0.785]
      gumbel, Llama-8B: [0.832, 0.427, 0.563, 0.01, 0.708]
      gumbel, Gemma-9B: [0.833, 0.54, 0.45, 0.01, 0.765]
  model_auroc: # Table 25
    columns: [clean]
    rows:
      waterfall, Llama-8B: [0.913]
      waterfall, Gemma-9B: [0.922]
      kgw, Llama-8B: [0.889]
      kgw, Gemma-9B: [0.935]
      unigram, Llama-8B: [0.853]
      unigram, Gemma-9B: [0.806]
      synthid, Llama-8B: [0.641]
      synthid, Gemma-9B: [0.731]
      gumbel, Llama-8B: [0.758]
      gumbel, Gemma-9B: [0.845]
  model_tpr: # Tables 26 to 28
    columns: [1%, 5%, 10%]
    rows:
      waterfall, Llama-8B: [0.34, 0.663, 0.75]
      waterfall, Gemma-9B: [0.663, 0.767, 0.8]
      kgw, Llama-8B: [0.207, 0.533, 0.713]
      kgw, Gemma-9B: [0.65, 0.837, 0.857]
      unigram, Llama-8B: [0.21, 0.517, 0.633]
      unigram, Gemma-9B: [0.4, 0.61, 0.67]
      synthid, Llama-8B: [0.047, 0.227, 0.327]
      synthid, Gemma-9B: [0.32, 0.457, 0.553]
      gumbel, Llama-8B: [0.13, 0.283, 0.403]
      gumbel, Gemma-9B: [0.537, 0.64, 0.69]
  attribution: # Table 32
    columns: [accuracy]
    rows:
      waterfall, Llama-8B: [1]
      waterfall, Gemma-9B: [1]
      kgw, Llama-8B: [0.9]
      kgw, Gemma-9B: [0.95]
      unigram, Llama-8B: [0.7]
      unigram, Gemma-9B: [0.7]
      synthid, Llama-8B: [1]
      synthid, Gemma-9B: [0.95]
      gumbel, Llama-8B: [0.85]
      gumbel, Gemma-9B: [1]
  membership: # Table 9
    columns: [loss, min_k, min_k_pp, zlib_ratio]
    rows:
      Llama-8B, clean: [1, 1, 1, 0.9822]
      Qwen-7B, clean: [1, 1, 1, 0.9528]
      Qwen-14B, clean: [1, 1, 1, 0.9619]
      Gemma-9B, clean: [1, 1, 1, 0.9993]
  utility: # Table 33
    columns: [mean, vs_base, vs_clean]
    rows:
      Llama-8B, base: [0.69, null, null]
      Llama-8B, clean: [0.652, -0.038, null]
      kgw, Llama-8B, trained: [0.624, null, -0.029]
      unigram, Llama-8B, trained: [0.625, null, -0.027]
      waterfall, Llama-8B, trained: [0.632, null, -0.02]
      synthid, Llama-8B, trained: [0.616, null, -0.036]
      gumbel, Llama-8B, trained: [0.622, null, -0.03]
      Qwen-7B, base: [0.708, null, null]
      Qwen-7B, clean: [0.677, -0.031, null]
      kgw, Qwen-7B, trained: [0.645, null, -0.032]
      unigram, Qwen-7B, trained: [0.656, null, -0.021]
      waterfall, Qwen-7B, trained: [0.648, null, -0.028]
      synthid, Qwen-7B, trained: [0.642, null, -0.035]
      gumbel, Qwen-7B, trained: [0.647, null, -0.03]
      Qwen-14B, base: [0.761, null, null]
      Qwen-14B, clean: [0.731, -0.03, null]
      kgw, Qwen-14B, trained: [0.699, null, -0.033]
      unigram, Qwen-14B, trained: [0.698, null, -0.033]
      waterfall, Qwen-14B, trained: [0.703, null, -0.028]
      synthid, Qwen-14B, trained: [0.696, null, -0.035]
      gumbel, Qwen-14B, trained: [0.696, null, -0.035]
      Gemma-9B, base: [0.731, null, null]
      Gemma-9B, clean: [0.66, -0.071, null]
      kgw, Gemma-9B, trained: [0.647, null, -0.014]
      unigram, Gemma-9B, trained: [0.643, null, -0.017]
      waterfall, Gemma-9B, trained: [0.643, null, -0.017]
      synthid, Gemma-9B, trained: [0.642, null, -0.018]
      gumbel, Gemma-9B, trained: [0.646, null, -0.014]
