# The paper's main experiments: ten publishers of C4 realnewslike. It needs four large GPUs.
# To read local shards, replace dataset and subset by `path: c4/realnewslike/c4-train.*.json.gz`.
name: paper-c4

corpus: {dataset: allenai/c4, subset: realnewslike, min_words: 300, max_words: 2500}
owners:
  by: domain
  names: [aljazeera.com, cnbc.com, nytimes.com, reuters.com, theatlantic.com, npr.org, latimes.com, bbc.com, theguardian.com, wired.com]
  non_members: 0
splits: {train: 1000, held_out: 30}
watermark: {gate: false, twins: false}

attacks:
- token_drop
- synonyms
- {name: paraphrase, params: {model: meta-llama/Llama-3.1-8B-Instruct}}
- {name: paraphrase, label: qwen_paraphrase, params: {model: Qwen/Qwen2.5-7B-Instruct}}
- {name: paraphrase, label: gemma_paraphrase, params: {model: google/gemma-2-9b-it}}
- dipper
# Its mean similarity in the paper is 0.57, so the default of 0.5 would fail many of its texts.
- {name: pegasus, min_similarity: 0.3}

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
    Llama-8B on paraphrases: {watermark.model: *llama, train.model: *llama, train.attack: paraphrase, utility: false}
    Gemma-9B on paraphrases: {watermark.model: *gemma, train.model: *gemma, train.attack: paraphrase, utility: false}
    Llama-8B to Gemma-9B: {watermark.model: *llama, train.model: *gemma, utility: false}
    Gemma-9B to Llama-8B: {watermark.model: *gemma, train.model: *llama, utility: false}
    # The paper also fine-tunes two Qwen models, and gives their sizes but not their version.
    Qwen-7B: {watermark.model: &qwen7 Qwen/Qwen2.5-7B-Instruct, train.model: *qwen7, attacks: []}
    Qwen-14B: {watermark.model: &qwen14 Qwen/Qwen2.5-14B-Instruct, train.model: *qwen14, attacks: []}

# From "Watershed: A Unified Benchmark for End-to-End Data Provenance Evaluation".
reference:
  data_auroc: # Table 1
    columns: [release, token_drop, synonyms, paraphrase]
    rows:
      waterfall, Llama-8B: [1, 1, 1, 0.98]
      waterfall, Gemma-9B: [1, 1, 1, 0.9375]
      kgw, Llama-8B: [1, 1, 1, 0.939]
      kgw, Gemma-9B: [1, 0.9987, 0.9987, 0.9145]
      unigram, Llama-8B: [0.9828, 0.97, 0.9657, 0.8435]
      unigram, Gemma-9B: [0.9748, 0.9518, 0.9465, 0.8105]
      synthid, Llama-8B: [0.9973, 0.9857, 0.9908, 0.7705]
      synthid, Gemma-9B: [0.9949, 0.9462, 0.9654, 0.6725]
      gumbel, Llama-8B: [0.9994, 0.9969, 0.997, 0.849]
      gumbel, Gemma-9B: [0.9943, 0.9737, 0.9734, 0.7595]
  data_tpr_1: # Table 14
    columns: [release, token_drop, synonyms, paraphrase]
    rows:
      waterfall, Llama-8B: [1, 1, 1, 0.99]
      waterfall, Gemma-9B: [1, 1, 1, 0.75]
      kgw, Llama-8B: [1, 1, 1, 0.8567]
      kgw, Gemma-9B: [1, 0.962, 0.956, 0.3967]
      unigram, Llama-8B: [0.816, 0.742, 0.732, 0.4733]
      unigram, Gemma-9B: [0.608, 0.43, 0.436, 0.21]
      synthid, Llama-8B: [0.992, 0.88, 0.91, 0.5667]
      synthid, Gemma-9B: [0.96, 0.732, 0.804, 0.3033]
      gumbel, Llama-8B: [0.992, 0.958, 0.974, 0.6167]
      gumbel, Gemma-9B: [0.936, 0.664, 0.728, 0.1867]
  data_tpr_5: # Table 15
    columns: [release, token_drop, synonyms, paraphrase]
    rows:
      waterfall, Llama-8B: [1, 1, 1, 0.9933]
      waterfall, Gemma-9B: [1, 1, 1, 0.86]
      kgw, Llama-8B: [1, 1, 1, 0.9567]
      kgw, Gemma-9B: [1, 1, 0.998, 0.6867]
      unigram, Llama-8B: [0.918, 0.854, 0.834, 0.6067]
      unigram, Gemma-9B: [0.852, 0.712, 0.692, 0.3867]
      synthid, Llama-8B: [0.996, 0.942, 0.962, 0.69]
      synthid, Gemma-9B: [0.988, 0.824, 0.896, 0.39]
      gumbel, Llama-8B: [0.998, 0.986, 0.99, 0.7633]
      gumbel, Gemma-9B: [0.974, 0.866, 0.896, 0.35]
  data_tpr_10: # Table 16
    columns: [release, token_drop, synonyms, paraphrase]
    rows:
      waterfall, Llama-8B: [1, 1, 1, 1]
      waterfall, Gemma-9B: [1, 1, 1, 0.9033]
      kgw, Llama-8B: [1, 1, 1, 0.98]
      kgw, Gemma-9B: [1, 1, 1, 0.78]
      unigram, Llama-8B: [0.95, 0.904, 0.884, 0.6933]
      unigram, Gemma-9B: [0.942, 0.834, 0.834, 0.54]
      synthid, Llama-8B: [0.996, 0.968, 0.976, 0.7333]
      synthid, Gemma-9B: [0.99, 0.876, 0.928, 0.4467]
      gumbel, Llama-8B: [0.998, 0.994, 0.992, 0.8367]
      gumbel, Gemma-9B: [0.986, 0.934, 0.938, 0.44]
  separability: # Table 11
    columns: [auroc]
    rows:
      waterfall, Llama-8B: [1]
      waterfall, Gemma-9B: [1]
      kgw, Llama-8B: [0.998]
      kgw, Gemma-9B: [0.989]
      unigram, Llama-8B: [0.998]
      unigram, Gemma-9B: [0.996]
      synthid, Llama-8B: [0.995]
      synthid, Gemma-9B: [0.982]
      gumbel, Llama-8B: [1]
      gumbel, Gemma-9B: [0.996]
  fidelity: # Table 13
    columns: [similarity, faithful, partial, unfaithful, soft_fidelity]
    rows:
      waterfall, Llama-8B: [0.917, 0.197, 0.777, 0.027, 0.585]
      waterfall, Gemma-9B: [0.897, 0.213, 0.777, 0.01, 0.602]
      kgw, Llama-8B: [0.904, 0.313, 0.677, 0.01, 0.652]
      kgw, Gemma-9B: [0.881, 0.257, 0.737, 0.007, 0.625]
      unigram, Llama-8B: [0.901, 0.267, 0.713, 0.02, 0.623]
      unigram, Gemma-9B: [0.879, 0.26, 0.723, 0.017, 0.622]
      synthid, Llama-8B: [0.899, 0.313, 0.687, 0, 0.657]
      synthid, Gemma-9B: [0.877, 0.247, 0.75, 0.003, 0.622]
      gumbel, Llama-8B: [0.9, 0.303, 0.697, 0, 0.652]
      gumbel, Gemma-9B: [0.878, 0.22, 0.78, 0, 0.61]
  attacks: # Table 10, over all corpora
    columns: [similarity, similarity_to_original, perplexity_ratio]
    rows:
      paraphrase: [0.93, 0.838, 0.784]
      qwen_paraphrase: [0.933, 0.841, 1.199]
      gemma_paraphrase: [0.929, 0.839, 0.964]
      pegasus: [0.568, 0.54, 3.122]
      dipper: [0.716, 0.67, 1.526]
  model_auroc: # Tables 2, 3 and 4
    columns: [clean]
    rows:
      waterfall, Llama-8B: [0.942]
      waterfall, Gemma-9B: [0.991]
      kgw, Llama-8B: [0.88]
      kgw, Gemma-9B: [0.987]
      unigram, Llama-8B: [0.858]
      unigram, Gemma-9B: [0.971]
      synthid, Llama-8B: [0.615]
      synthid, Gemma-9B: [0.921]
      gumbel, Llama-8B: [0.762]
      gumbel, Gemma-9B: [0.957]
      kgw, Llama-8B to Gemma-9B: [0.979]
      unigram, Llama-8B to Gemma-9B: [0.925]
      waterfall, Llama-8B to Gemma-9B: [0.992]
      synthid, Llama-8B to Gemma-9B: [0.897]
      gumbel, Llama-8B to Gemma-9B: [0.972]
      kgw, Gemma-9B to Llama-8B: [0.781]
      unigram, Gemma-9B to Llama-8B: [0.823]
      waterfall, Gemma-9B to Llama-8B: [0.856]
      synthid, Gemma-9B to Llama-8B: [0.602]
      gumbel, Gemma-9B to Llama-8B: [0.729]
      waterfall, Llama-8B on paraphrases: [0.814]
      waterfall, Gemma-9B on paraphrases: [0.837]
      kgw, Llama-8B on paraphrases: [0.799]
      kgw, Gemma-9B on paraphrases: [0.814]
      unigram, Llama-8B on paraphrases: [0.725]
      unigram, Gemma-9B on paraphrases: [0.821]
      synthid, Llama-8B on paraphrases: [0.576]
      synthid, Gemma-9B on paraphrases: [0.654]
      gumbel, Llama-8B on paraphrases: [0.654]
      gumbel, Gemma-9B on paraphrases: [0.673]
  model_tpr: # Tables 17 to 19, which had prefixes of 100 tokens
    columns: [1%, 5%, 10%]
    rows:
      waterfall, Llama-8B: [0.44, 0.653, 0.767]
      waterfall, Gemma-9B: [0.833, 0.883, 0.923]
      kgw, Llama-8B: [0.367, 0.56, 0.697]
      kgw, Gemma-9B: [0.733, 0.883, 0.913]
      unigram, Llama-8B: [0.343, 0.457, 0.52]
      unigram, Gemma-9B: [0.663, 0.807, 0.863]
      synthid, Llama-8B: [0.06, 0.153, 0.26]
      synthid, Gemma-9B: [0.403, 0.54, 0.607]
      gumbel, Llama-8B: [0.08, 0.23, 0.35]
      gumbel, Gemma-9B: [0.533, 0.727, 0.767]
  attribution: # Table 12
    columns: [accuracy]
    rows:
      waterfall, Llama-8B: [1]
      waterfall, Gemma-9B: [1]
      kgw, Llama-8B: [1]
      kgw, Gemma-9B: [1]
      unigram, Llama-8B: [0.8]
      unigram, Gemma-9B: [1]
      synthid, Llama-8B: [1]
      synthid, Gemma-9B: [1]
      gumbel, Llama-8B: [1]
      gumbel, Gemma-9B: [1]
  membership: # Tables 7, 8 and 4
    columns: [loss, min_k, min_k_pp, zlib_ratio]
    rows:
      Llama-8B, base: [0.571, 0.582, 0.501, 0.883]
      Gemma-9B, base: [0.56, 0.56, 0.485, 0.881]
      Llama-8B, clean: [0.98, 0.9818, 0.9845, 0.9783]
      Qwen-7B, clean: [0.9774, 0.9794, 0.9835, 0.9542]
      Qwen-14B, clean: [0.9769, 0.9782, 0.9803, 0.9569]
      Gemma-9B, clean: [0.983, 0.9832, 0.9848, 0.9835]
      waterfall, Llama-8B on paraphrases, trained: [null, null, 0.488, null]
      waterfall, Gemma-9B on paraphrases, trained: [null, null, 0.475, null]
      kgw, Llama-8B on paraphrases, trained: [null, null, 0.487, null]
      kgw, Gemma-9B on paraphrases, trained: [null, null, 0.471, null]
      unigram, Llama-8B on paraphrases, trained: [null, null, 0.482, null]
      unigram, Gemma-9B on paraphrases, trained: [null, null, 0.46, null]
      synthid, Llama-8B on paraphrases, trained: [null, null, 0.477, null]
      synthid, Gemma-9B on paraphrases, trained: [null, null, 0.445, null]
      gumbel, Llama-8B on paraphrases, trained: [null, null, 0.486, null]
      gumbel, Gemma-9B on paraphrases, trained: [null, null, 0.443, null]
  utility: # Table 21
    columns: [mean, vs_base, vs_clean]
    rows:
      Llama-8B, base: [0.69, null, null]
      Llama-8B, clean: [0.663, -0.028, null]
      kgw, Llama-8B, trained: [0.638, null, -0.024]
      unigram, Llama-8B, trained: [0.641, null, -0.022]
      waterfall, Llama-8B, trained: [0.649, null, -0.013]
      synthid, Llama-8B, trained: [0.639, null, -0.024]
      gumbel, Llama-8B, trained: [0.643, null, -0.02]
      Qwen-7B, base: [0.708, null, null]
      Qwen-7B, clean: [0.684, -0.024, null]
      kgw, Qwen-7B, trained: [0.663, null, -0.021]
      unigram, Qwen-7B, trained: [0.661, null, -0.023]
      waterfall, Qwen-7B, trained: [0.666, null, -0.018]
      synthid, Qwen-7B, trained: [0.664, null, -0.02]
      gumbel, Qwen-7B, trained: [0.658, null, -0.026]
      Qwen-14B, base: [0.761, null, null]
      Qwen-14B, clean: [0.744, -0.017, null]
      kgw, Qwen-14B, trained: [0.725, null, -0.02]
      unigram, Qwen-14B, trained: [0.716, null, -0.028]
      waterfall, Qwen-14B, trained: [0.722, null, -0.023]
      synthid, Qwen-14B, trained: [0.716, null, -0.028]
      gumbel, Qwen-14B, trained: [0.719, null, -0.025]
      Gemma-9B, base: [0.731, null, null]
      Gemma-9B, clean: [0.689, -0.042, null]
      kgw, Gemma-9B, trained: [0.653, null, -0.036]
      unigram, Gemma-9B, trained: [0.659, null, -0.029]
      waterfall, Gemma-9B, trained: [0.654, null, -0.035]
      synthid, Gemma-9B, trained: [0.65, null, -0.039]
      gumbel, Gemma-9B, trained: [0.651, null, -0.038]
  volume: # Table 6
    columns: [documents]
    rows:
      reuters.com: [184891]
      nytimes.com: [172510]
      latimes.com: [143984]
      theguardian.com: [135552]
      businessinsider.com: [104965]
      zdnet.com: [92566]
      bbc.co.uk: [91266]
      forbes.com: [90558]
      foxnews.com: [87269]
      cnet.com: [85451]
      chicagotribune.com: [83732]
      washingtonpost.com: [82105]
      aljazeera.com: [79616]
      telegraph.co.uk: [79528]
      cnn.com: [78388]
      dailymail.co.uk: [78275]
      indiatimes.com: [72990]
      express.co.uk: [72761]
      theatlantic.com: [69857]
      sfgate.com: [65764]
      foxbusiness.com: [63544]
      fool.com: [63499]
      rt.com: [63085]
      ndtv.com: [60731]
      bbc.com: [59581]
      usatoday.com: [57751]
      nypost.com: [57637]
      npr.org: [57337]
      time.com: [57003]
      baltimoresun.com: [56164]
      stanford.edu: [53903]
      mashable.com: [53886]
      gizmodo.com: [53474]
      hindustantimes.com: [52547]
      cnbc.com: [52287]
      azcentral.com: [50441]
      adweek.com: [47683]
      csmonitor.com: [47671]
      thesun.co.uk: [47343]
      edweek.org: [46671]
      nydailynews.com: [45898]
      chron.com: [45762]
      straittimes.com: [45167]
      dailystar.co.uk: [44804]
      techcrunch.com: [43577]
      pcmag.com: [43146]
      inquisitr.com: [43094]
      cbsnews.com: [42850]
      deadline.com: [42742]
      wired.com: [42379]
