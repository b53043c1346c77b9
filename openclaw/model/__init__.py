"""The base model: finding its files, loading it, and turning messages into its token ids and back."""
