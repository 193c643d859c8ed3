"""Hugging Face transformers with their tokenizer or image processor, run as PyTorch networks."""
