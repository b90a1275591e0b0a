"""Language model inference on packed batches, with the model code of transformers. It imports torch."""
