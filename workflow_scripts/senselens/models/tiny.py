"""`tiny-neo`: a GPT-Neo small enough to train from nothing in minutes on a CPU."""

from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import GPTNeoConfig, PreTrainedTokenizerFast

END = "<|endoftext|>"


def tiny_tokenizer() -> PreTrainedTokenizerFast:
    """Return a tokenizer with a token for each byte, and for each number and phrase of the k-th task."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    endings = [f"{ending} smallest:" for ending in ("st", "nd", "rd", "th")]
    tokenizer.add_tokens([*(f" {number}" for number in range(10, 100)), "List:", *endings])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token=END, eos_token=END)


def tiny_config(tokenizer: PreTrainedTokenizerFast) -> GPTNeoConfig:
    return GPTNeoConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        num_layers=4,
        num_heads=4,
        attention_types=[[["global", "local"], 2]],
        max_position_embeddings=2048,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
