"""Text embeddings from transformers and sentence-transformers models. `config` and `files` import no torch."""
