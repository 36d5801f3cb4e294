"""What each page's examples take for granted: files in the current folder, and Python names.

A function is named after its page, and gives those names.
"""

from pathlib import Path

import numpy as np
import onnx

import tvmb
from support.minilm_stand_in import word_table, word_tokenizer
from support.onnx_text import parse

X = np.ones((2, 8), np.float32)


def save(text):
    model = parse(text)
    onnx.save(model, "model.onnx")
    tvmb.compile(model).save("model.tvmb")
    return model


def plain(shape="batch, length"):
    model = save(f"(float[{shape}] x) => (float[{shape}] y) {{ y = Softmax(x) }}")
    np.save("x.npy", X)
    vm = tvmb.VirtualMachine(tvmb.load("model.tvmb"))
    return {"model": model, "module": tvmb.from_onnx(model), "vm": vm, "x": X}


def command(_):
    return plain("batch, 8")


def python(_):
    names = plain()
    for part in ("encoder", "decoder"):
        onnx.save(names["model"], f"{part}.onnx")
    save("""(int64[b, n] input_ids, int64[b, n] attention_mask, int64[b, n] token_type_ids)
            => (int64[b, n] y) { y = Max(input_ids, attention_mask, token_type_ids) }""")
    return names


def onnx_(_):
    names = plain()
    save("(float[n, c, h, w] x, int64 sr) => (float[n, c, h, w] y) { y = Pow(x, sr) }")
    return names | {"onnx": onnx}


def stablehlo(_):
    Path("model.mlir").write_text("""
        func.func @main(%arg0: tensor<128x2xf32>, %x: tensor<?x?xf32>) -> tensor<?x2xf32> {
          %y = stablehlo.dot_general %x, %arg0, contracting_dims = [1] x [0]
              : (tensor<?x?xf32>, tensor<128x2xf32>) -> tensor<?x2xf32>
          return %y : tensor<?x2xf32>
        }""")
    np.save("weights.npy", np.ones((128, 2), np.float32))
    return {}


def jax(_):
    import flax.linen
    import jax

    model, ids = flax.linen.Embed(10, 4), np.array([[1, 2, 3]], np.int32)
    variables = model.init(jax.random.key(0), ids)
    return {"jax": jax, "model": model, "variables": variables, "ids": ids}


def generation(monkeypatch):
    """Tiny stand-ins take the place of what is downloaded."""
    import transformers

    from support.language_models import tiny

    model = tiny("gpt2", vocab_size=8000)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=word_tokenizer())
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", lambda _: tokenizer)
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", lambda _: model)
    return {}


def readme(monkeypatch):
    """Likewise."""
    import huggingface_hub

    onnx.save(word_table(), "model.onnx")
    word_tokenizer().save("tokenizer.json")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, name: Path(name).name)
    return {}


SPECIAL = {"onnx": onnx_, "README": readme}
SPECIAL |= {
    function.__name__: function for function in (command, python, stablehlo, jax, generation)
}


def arrange(page, monkeypatch):
    return SPECIAL[page.stem](monkeypatch) if page.stem in SPECIAL else plain()
