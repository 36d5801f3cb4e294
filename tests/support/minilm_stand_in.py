"""A tiny model and tokenizer that take MiniLM's place in the manual's examples."""

from support.onnx_text import parse


def word_tokenizer():
    """An unknown word is 0."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "is": 2, "cat": 3}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenizer


def word_table():
    """Token i becomes [2i + 1, 2i + 2]."""
    ids = "int64[batch_size, sequence_length]"
    return parse(f"""({ids} input_ids, {ids} attention_mask, {ids} token_type_ids)
        => (float[?, ?, 2] last_hidden_state) <float[4, 2] table = {{1, 2, 3, 4, 5, 6, 7, 8}}>
        {{ last_hidden_state = Gather(table, input_ids) }}""")
