# The paper's benchmark, at a size that two CPU cores can run: four publishers, small models, five schemes.
# `make small-benchmark` fetches the articles and runs it. docs/small-benchmark.md has the results.
name: small-benchmark
seed: 1

corpus: {path: ../data/NewsArticles.csv, unit: sentences, min_words: 80, max_words: 110}
owners:
  by: domain
  column: article_source_link
  names: [aljazeera.com, chinadaily.com.cn, rte.ie, tass.com]
  non_members: 0
splits: {train: 56, held_out: 56}

watermark:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  sampling: {temperature: 1.0}
  gate: false
  twins: false

attacks:
- token_drop
- synonyms
- name: paraphrase
  params:
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    # Under the paper's instruction, a model this small mostly copies.
    instruction: >-
      You are an AI assistant for text re-writing.
      Rewrite the input text in different words while keeping its full meaning.
    sampling: {temperature: 1.0, top_p: 0.95}

fidelity: {perplexity_model: openai-community/gpt2, passages: 40}

train: {model: distilbert/distilgpt2, epochs: 3, learning_rate: 3.0e-4, batch_size: 8}
audit: {prompts: 28, prompt_tokens: 20, max_new_tokens: 100, sampling: {temperature: 0.7}}

membership: true

grid:
  setting:
    waterfall:
      watermark: {scheme: waterfall, params: {beam_groups: 2}}
      unlearn: &unlearn
        forget: [aljazeera.com, tass.com]
        methods:
        - {name: gradient_difference, params: {steps: 28, batch_size: 8, learning_rate: 5.0e-5}}
        - {name: npo, params: {steps: 28, batch_size: 8, learning_rate: 5.0e-5}}
    kgw: {watermark.scheme: kgw, unlearn: *unlearn}
    unigram: {watermark.scheme: unigram, unlearn: *unlearn}
    synthid: {watermark.scheme: synthid}
    gumbel: {watermark.scheme: gumbel}
    kgw on paraphrases: {watermark.scheme: kgw, train.attack: paraphrase}
