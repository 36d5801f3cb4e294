"""compile_generate on tiny models, against transformers' own generate."""

import os
import subprocess

import numpy as np
import pytest
import torch
import transformers

import tvmb
from support.language_models import (
    CONTEXT,
    EOS,
    VOCABULARY,
    assert_generates_alike,
    expected_tokens,
    generator,
    prompts,
    tiny,
    tokens,
)
from tvmb.torch._generate.loop import CHUNK_TOKENS
from tvmb.torch._generate.rules import Rules

pytestmark = pytest.mark.filterwarnings("ignore:Using the model-agnostic default")


@pytest.fixture(scope="module")
def gpt2():
    return tiny("gpt2")


@pytest.fixture(scope="module")
def compiled(gpt2):
    return tvmb.torch.compile_generate(gpt2)


@pytest.fixture
def vm(compiled):
    return tvmb.VirtualMachine(compiled)


def assert_alike_at_each_size(vm, model):
    for size in (1, 1), (1, 7), (3, 9), (1, CHUNK_TOKENS + 1), (2, 300):
        generated = assert_generates_alike(vm, model, prompts(*size), max_new_tokens=16)
    assert len({token for row in generated for token in row}) > 3


def test_greedy_tokens_are_those_of_transformers(vm, gpt2):
    assert_alike_at_each_size(vm, gpt2)


@pytest.mark.parametrize(
    "family",
    [
        *("mistral", "t5"),
        *(
            pytest.param(family, marks=pytest.mark.models)
            for family in ("llama", "qwen2", "gemma2", "gpt_neox", "phi", "opt", "bart")
        ),
    ],
)
def test_other_families_need_no_code_of_their_own(family):
    model = tiny(family)
    assert_alike_at_each_size(generator(model), model)


def test_a_half_precision_model_computes_in_float32_from_narrow_weights(tmp_path):
    model = tiny("gpt2", hidden_size=128, num_hidden_layers=1).bfloat16()
    tvmb.torch.compile_generate(model).save(tmp_path / "half.tvmb")
    assert model.dtype == torch.bfloat16
    assert (tmp_path / "half.tvmb").stat().st_size < 3 * model.num_parameters()
    vm = tvmb.VirtualMachine(tvmb.load(tmp_path / "half.tvmb"))
    assert_generates_alike(vm, model.float(), prompts(2, 9))


def test_a_half_precision_model_may_be_left_wide(tmp_path):
    model = tiny("gpt2", hidden_size=128, num_hidden_layers=1).bfloat16()
    tvmb.torch.compile_generate(model, disabled_passes="narrow-weights").save(
        tmp_path / "wide.tvmb"
    )
    assert (tmp_path / "wide.tvmb").stat().st_size > 4 * model.num_parameters()


def test_each_weight_is_stored_once(gpt2, compiled):
    products = [run for run in trace(compiled, max_new_tokens=1) if run.op == "matmul"]
    assert len(products) == 4 * gpt2.config.n_layer + 1
    assert compiled.disassemble().count(":matmul,") == len(products)


def trace(compiled, inputs=None, **settings):
    vm = tvmb.VirtualMachine(compiled)
    vm.set_input("main", **(inputs or prompts(1, 7)), **settings)
    return vm.trace("main")


def test_only_the_last_position_gets_logits(compiled):
    products = [run for run in trace(compiled, max_new_tokens=1) if run.op == "matmul"]
    assert products[-1].flops == 2 * 32 * VOCABULARY


# ---- Settings ----


def test_inputs_that_are_left_out_take_their_defaults_again(vm, gpt2):
    inputs = {"input_ids": prompts(1, 5)["input_ids"]}
    assert len(tokens(vm, inputs, max_new_tokens=3, temperature=2.0)[0]) == 3
    assert len(assert_generates_alike(vm, gpt2, inputs)[0]) == 20
    assert tokens(vm, inputs, max_new_tokens=0) == [[]]


def test_the_repetition_penalty_ignores_padding(vm, gpt2):
    inputs = prompts(3, 12)
    for penalty in 0.5, 1.8:
        penalised = assert_generates_alike(vm, gpt2, inputs, repetition_penalty=penalty)
        assert penalised != tokens(vm, inputs)


def test_a_sequence_that_has_ended_is_padded_until_all_have(vm, gpt2):
    inputs = prompts(2, 6)
    first, second = tokens(vm, inputs)
    config = {"eos_token_id": [first[2], second[6]], "pad_token_id": 199}
    ending = generator(gpt2, config)
    generated = tokens(ending, inputs)
    assert generated == expected_tokens(gpt2, inputs, **config)
    assert len(generated[0]) <= 7
    assert 199 in (generated[0][-1], generated[1][-1])
    assert tokens(ending, inputs, min_new_tokens=9) == expected_tokens(
        gpt2, inputs, min_new_tokens=9, **config
    )


def test_the_generation_config_is_followed(gpt2):
    inputs = prompts(1, 1)
    config = {"max_length": 60, "repetition_penalty": 0.6, "forced_bos_token_id": 9}
    config |= {"no_repeat_ngram_size": 2, "forced_eos_token_id": 5}
    for key, place in ("begin_suppress_tokens", 1), ("suppress_tokens", 3), ("bad_words_ids", 6):
        token = expected_tokens(gpt2, inputs, **config)[0][place]
        config[key] = [[token]] if key == "bad_words_ids" else [token]
    configured = generator(gpt2, transformers.GenerationConfig(**config))
    for each in inputs, prompts(1, 30):
        assert tokens(configured, each) == expected_tokens(gpt2, each, **config)


def test_what_is_not_implemented_is_warned_of(gpt2):
    with pytest.warns(UserWarning, match=r"without .*num_beams=4, .*typical_p=0.5"):
        Rules(gpt2, {"num_beams": 4, "typical_p": 0.5})


def test_min_new_tokens_replaces_min_length_even_if_it_is_zero(gpt2):
    assert Rules(gpt2, {"min_length": 9}).min_length == 9
    assert Rules(gpt2, {"min_length": 9, "min_new_tokens": 0}).min_length == 0


def test_generation_stops_at_the_end_of_the_context(vm, gpt2):
    inputs = prompts(1, CONTEXT - 3)
    assert tokens(vm, inputs) == expected_tokens(gpt2, inputs, max_new_tokens=3)
    assert tokens(vm, prompts(1, CONTEXT), max_new_tokens=2**63 - 1) == [[]]


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        (prompts(1, CONTEXT + 1), r"longer than the model's context \(401 exceeds 400\)"),
        (prompts(1, 0), "needs at least one token"),
        ({"input_ids": torch.ones(0, 3, dtype=torch.int64)}, "the batch is empty"),
        ({"input_ids": [[5, VOCABULARY]]}, "index 200"),
        ({"attention_mask": [[1, 0]]}, "pad prompts on the left"),
        ({"attention_mask": [[1, 1, 1]]}, 'input "attention_mask"'),
        ({"max_new_tokens": -1}, '"max_new_tokens" must be at least 0'),
        ({"temperature": float("nan")}, '"temperature" must be at least 0'),
        ({"top_p": 1.5}, '"top_p" must be from 0 to 1'),
        ({"repetition_penalty": 0}, '"repetition_penalty" must be over 0'),
    ],
)
def test_wrong_inputs_are_explained(vm, inputs, complaint):
    with pytest.raises(tvmb.Error, match=complaint):
        tokens(vm, {"input_ids": [[5, 6]]} | inputs)


def test_models_that_do_not_fit_are_refused(gpt2):
    with pytest.raises(TypeError, match="can generate, got GPT2Model"):
        tvmb.torch.compile_generate(gpt2.transformer)
    with pytest.raises(tvmb.Error, match="generating with a cache that has a Linear"):
        tvmb.torch.compile_generate(tiny("mamba"))


# ---- Sampling ----


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 1.5, "top_k": 0},
        {"temperature": 0.7, "top_k": 5},
        {"temperature": 1.0, "top_k": 0, "top_p": 0.6},
        {"temperature": 1.3, "top_k": 20, "top_p": 0.8},
        {"temperature": 1.0, "top_k": 1000, "min_p": 0.2},
        {"temperature": 2.0, "top_k": 0, "top_p": 0.0},
    ],
)
def test_samples_have_the_distribution_that_transformers_draws_from(vm, gpt2, settings):
    count, prompt = 4000, torch.tensor([[7]])
    drawing = {"do_sample": True, "output_scores": True, "return_dict_in_generate": True}
    chances = gpt2.generate(prompt, max_new_tokens=1, **drawing, **settings).scores[0][0].softmax(0)
    drawn = tokens(vm, {"input_ids": prompt.expand(count, 1)}, max_new_tokens=1, **settings)
    counts = torch.tensor(drawn).flatten().bincount(minlength=VOCABULARY)
    assert not counts[chances == 0].any()
    deviations = (count * chances * (1 - chances)).sqrt()
    assert ((counts - count * chances).abs() <= 5 * deviations + 2).all()


def test_samples_follow_from_the_seed(vm, compiled):
    def sample(machine, seed):
        return tokens(machine, prompts(1, 4), temperature=50.0, min_new_tokens=20, seed=seed)[0]

    first = sample(vm, 1)
    assert len(set(first)) > 10
    assert sample(vm, 2) != first
    assert sample(vm, 1) == sample(tvmb.VirtualMachine(compiled), 1) == first


# ---- Streaming ----


def test_the_callback_gets_each_token_and_can_stop_the_run(vm):
    inputs, seen = prompts(2, 300), []
    whole = tokens(vm, inputs)
    vm.set_callback(lambda newest: seen.append(newest.numpy().tolist()) or len(seen) == 5)
    assert tokens(vm, inputs) == [row[:5] for row in whole]
    assert seen == [list(column) for column in zip(*whole, strict=True)][:5]


def test_a_saved_file_generates_without_python(compiled, gpt2, tmp_path):
    path = tmp_path / "gpt2.tvmb"
    compiled.save(path)
    (expected,) = expected_tokens(gpt2, {"input_ids": torch.tensor([[5, 6, 7]])})
    command = ["tvmb", "run", path, "-i", "[[5, 6, 7]]", "-o", tmp_path]
    subprocess.run(command, check=True, capture_output=True)
    assert np.load(tmp_path / "output_0.npy").tolist() == [expected]

    build = os.environ.get("TVMB_BUILD") or pytest.skip("TVMB_BUILD names no Meson build")
    example = f"{build}/tests/tools/generate"
    printed = subprocess.check_output([example, path, "8", "5", "6", "7"], text=True)
    assert printed == " ".join(map(str, expected[:8])) + " (8 tokens)\n"


# ---- Speech ----


@pytest.fixture(scope="module")
def whisper():
    model = tiny("whisper")
    languages = {"<|de|>": 5} | {f"<|{token}|>": token for token in range(20, 60)}
    model.generation_config = transformers.GenerationConfig(
        **{"decoder_start_token_id": 3, "eos_token_id": EOS, "pad_token_id": EOS},
        **{"lang_to_id": languages, "is_multilingual": True},
        **{"task_to_id": {"transcribe": 7, "translate": 8}, "no_timestamps_token_id": 199},
        **{"forced_decoder_ids": [[1, None], [2, 7]], "suppress_tokens": [199], "max_length": 20},
    )
    return model, tvmb.torch.compile_generate(model)


SOUNDS = {"input_features": torch.randn(6, 8, 1, generator=torch.manual_seed(1)).repeat(1, 1, 20)}


def test_whisper_detects_the_language_that_its_prompt_leaves_open(whisper):
    model, compiled = whisper
    vm = tvmb.VirtualMachine(compiled)
    assert len(model.detect_language(**SOUNDS).unique()) > 1
    assert_generates_alike(vm, model, SOUNDS, max_new_tokens=12)
    told = expected_tokens(model, SOUNDS, language="de", task="translate", max_new_tokens=12)
    assert tokens(vm, SOUNDS, decoder_input_ids=[[3, 5, 8, 199]], max_new_tokens=12) == told


def test_the_keys_of_the_encoders_result_are_computed_once(whisper):
    def products_over_the_sound(count):
        runs = trace(whisper[1], SOUNDS, max_new_tokens=count, min_new_tokens=count)
        return sum(run.workload.startswith("matmul(f32[6, 10, ") for run in runs)

    assert products_over_the_sound(5) == products_over_the_sound(1) > 0
