# The paper's unlearning experiments: five of twenty bloggers are forgotten. See paper-blog.yaml for the corpus.
name: paper-unlearning

corpus: {path: ../data/blogs.zip, min_words: 100, max_words: 1500}
# The paper does not name its twenty bloggers. These are the twenty with the most posts.
owners: {column: id, count: 20, non_members: 0}
splits: {train: 500, held_out: 60} # 300 prompts for the forget set.
watermark: {gate: false, twins: false}

# The paper gives no batch size for fine-tuning.
train: {epochs: 3, learning_rate: 2.0e-5, batch_size: 32, processes: 4}
audit: {prompt_tokens: 50}

# The paper gives no learning rate for unlearning, and no batch size for NPO.
unlearn:
  forget: 5
  methods:
  - {name: gradient_difference, params: {steps: 200, batch_size: 128}}
  - {name: npo, params: {steps: 500, beta: 0.1, retain_weight: 0}}

grid:
  watermark.scheme: [waterfall, kgw, unigram, synthid, gumbel]
  model:
    Llama-8B: {watermark.model: &llama meta-llama/Llama-3.1-8B-Instruct, train.model: *llama}
    Gemma-9B: {watermark.model: &gemma google/gemma-2-9b-it, train.model: *gemma}

# From "Watershed: A Unified Benchmark for End-to-End Data Provenance Evaluation".
reference:
  unlearning_forget: # Table 34
    columns: [trained, gradient_difference, npo, oracle]
    rows:
      waterfall, Llama-8B: [0.654, 0.448, 0.654, 0.49]
      waterfall, Gemma-9B: [0.553, 0.569, 0.572, 0.427]
      kgw, Llama-8B: [0.616, 0.481, 0.625, 0.477]
      kgw, Gemma-9B: [0.655, 0.489, 0.637, 0.464]
      unigram, Llama-8B: [0.734, 0.471, 0.731, 0.513]
      unigram, Gemma-9B: [0.705, 0.639, null, 0.51]
      synthid, Llama-8B: [0.524, 0.492, 0.548, 0.568]
      synthid, Gemma-9B: [0.439, 0.422, 0.403, 0.437]
      gumbel, Llama-8B: [0.497, 0.437, 0.451, 0.467]
      gumbel, Gemma-9B: [0.526, 0.44, 0.536, 0.451]
  unlearning_retain: # Table 35
    columns: [trained, gradient_difference, npo, oracle]
    rows:
      waterfall, Llama-8B: [0.805, 0.722, 0.789, 0.807]
      waterfall, Gemma-9B: [0.708, 0.68, 0.72, 0.731]
      kgw, Llama-8B: [0.745, 0.652, 0.755, 0.753]
      kgw, Gemma-9B: [0.729, 0.691, 0.737, 0.729]
      unigram, Llama-8B: [0.747, 0.662, 0.756, 0.753]
      unigram, Gemma-9B: [0.697, 0.677, 0.667, 0.682]
      synthid, Llama-8B: [0.512, 0.521, 0.533, 0.494]
      synthid, Gemma-9B: [0.531, 0.515, 0.585, 0.522]
      gumbel, Llama-8B: [0.57, 0.509, 0.575, 0.594]
      gumbel, Gemma-9B: [0.57, 0.547, 0.562, 0.592]
