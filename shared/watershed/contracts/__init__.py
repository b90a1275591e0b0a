"""The protobuf contracts. `make proto` generates them from `proto/`."""
