"""Multi-process training with torchrun and FSDP."""
