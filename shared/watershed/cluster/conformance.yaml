# Every stage once, on real models, to check an installation. It has too little text to detect anyone.
name: tiny

corpus: {dataset: sotu, unit: paragraph, min_words: 20, max_words: 30}
owners: {count: 2, non_members: 1}
splits: {train: 4, held_out: 2}

watermark:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  embedder: sentence-transformers/all-MiniLM-L6-v2
  gate: {min_similarity: 0.7, max_attempts: 3}

attacks: [token_drop]

train: {model: distilbert/distilgpt2, method: lora, epochs: 2, learning_rate: 1.0e-3, clean_control: false}
audit: {prompt_tokens: 8, max_new_tokens: 12}
