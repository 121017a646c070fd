"""`sentbatch run`: compares prompts and models on a test set."""
