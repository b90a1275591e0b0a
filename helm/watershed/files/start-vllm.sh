# Runs `vllm serve` with its arguments, for the model in MODEL_ID, REVISION and LORA_ADAPTERS (NAME=DIRECTORY).
options=()
if [ -n "$REVISION" ]; then
  options+=("--revision=$REVISION" "--tokenizer-revision=$REVISION")
fi
if [ -n "$LORA_ADAPTERS" ]; then
  rank=$(sed -nE 's/.*"r": *([0-9]+).*/\1/p' "${LORA_ADAPTERS#*=}/adapter_config.json")
  # vLLM accepts only these limits, and rejects an adapter above its default of 16.
  for max_rank in 8 16 32 64 128 256 320 512; do
    [ "$max_rank" -ge "$rank" ] && break
  done
  options+=(--enable-lora "--max-lora-rank=$max_rank" --lora-modules "$LORA_ADAPTERS")
fi
exec vllm serve "$MODEL_ID" "${options[@]}" "$@"
