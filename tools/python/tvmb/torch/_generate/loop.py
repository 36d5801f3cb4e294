"""The function that generates: its inputs, and one loop that first reads the prompt and then adds
to it. So the model's graph, and each weight, stands once."""

from collections.abc import Mapping
from typing import Any

import torch

from tvmb._module import Module
from tvmb.torch._builder import LARGEST_SIZE, Builder
from tvmb.torch._generate.choice import Chooser, lengthened, likeliest
from tvmb.torch._generate.inline import Weights
from tvmb.torch._generate.rules import OPEN, UP_TO_MAX_LENGTH, Rules
from tvmb.torch._generate.steps import Steps
from tvmb.torch._values import Size, Value, tensor_of

# A trip reads about this many tokens of the prompts: enough that its products are bound by
# arithmetic, and few enough that a long prompt needs little memory beside its cache.
CHUNK_TOKENS = 256


class _Signature:
    """Declares the inputs of "main", and notes the value of each that a call may leave out."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self.batch = b.symbol("batch")
        self.defaults: dict[str, torch.Tensor] = {}

    def tokens(self, name: str, length: str, context: int | None) -> Value:
        tokens = self.b.input(name, torch.int64, [self.batch, self.b.symbol(length)])
        self.check_length(name, tokens, context)
        return tokens

    def check_length(self, name: str, tokens: Value, context: int | None) -> None:
        self.b.check(1, "at_most", tokens.shape[1], f'"{name}" needs at least one token')
        if context:
            message = f'"{name}" is longer than the model\'s context'
            self.b.check(tokens.shape[1], "at_most", context, message)

    def optional(self, name: str, default: list[int], length: Size | None = None) -> Value:
        """A matrix of integers, whose one row or one element may serve for all."""
        b = self.b
        self.defaults[name] = torch.tensor([default])
        given = b.input(name, torch.int64, [b.symbol(f"{name}_{x}") for x in ("rows", "length")])
        b.source(f'input "{name}"')
        whole = given.broadcast([self.batch, given.shape[1] if length is None else length])
        b.source(None)
        return whole

    def mask(self, length: Size) -> Value:
        return self.optional("attention_mask", [1], length).cast(torch.bool).cast(torch.int64)

    def like(self, name: str, traced: torch.Tensor, length: Size | None) -> Value:
        """An input of the encoder. `length` is that of its first input, once there is one."""
        if name == "attention_mask" and length is not None:
            return self.mask(length)
        sizes = [x if isinstance(x, int) else self.b.symbol("length") for x in traced.shape[1:]]
        return self.b.input(name, traced.dtype, [self.batch, *sizes])

    def settings(self, defaults: Mapping[str, int | float]) -> dict[str, Value]:
        self.defaults |= {
            name: torch.tensor(x, dtype=torch.float32 if isinstance(x, float) else torch.int64)
            for name, x in defaults.items()
        }
        b = self.b
        given = {name: b.input(name, self.defaults[name].dtype, []) for name in defaults}
        for name in ("min_new_tokens", "temperature", "top_k"):
            b.require(given[name] >= 0, f'"{name}" must be at least 0')
        for name in ("top_p", "min_p"):
            b.require((given[name] >= 0) & (given[name] <= 1), f'"{name}" must be from 0 to 1')
        b.require(given["repetition_penalty"] > 0, '"repetition_penalty" must be over 0')
        return given

    def add_defaults(self) -> None:
        self.b.begin_function("main.defaults")
        for name, tensor in self.defaults.items():
            self.b.output(name, self.b.constant(tensor))


class _Generation:
    """Builds "main". Sequences are carried as [length, batch], so that they grow in place."""

    def __init__(self, b: Builder, steps: Steps, rules: Rules, signature: _Signature) -> None:
        self.b, self.steps, self.rules, self.batch = b, steps, rules, signature.batch
        b.check(1, "at_most", self.batch, "the batch is empty")
        self.chunk = b.formula("max(a // b, 1)", CHUNK_TOKENS, self.batch)
        self.encoder_inputs: dict[str, Value] = {}
        if steps.encoder:
            self._declare_encoder(steps.encoder.traced_inputs, signature)
            self.prompt = signature.optional("decoder_input_ids", rules.decoder_prompt)
            signature.check_length("decoder_input_ids", self.prompt, rules.context)
            self.mask = b.full(self.prompt.shape, 1, torch.int64)
        else:
            self.prompt = signature.tokens("input_ids", "length", rules.context)
            self.mask = signature.mask(self.prompt.shape[1])
            last = self.mask.slice(1, self.prompt.shape[1] - 1, 1)
            b.require(last > 0, '"attention_mask" hides a last token; pad prompts on the left')
        settings = signature.settings(rules.defaults)
        self.end = self._end(settings["max_new_tokens"])
        self.chooser = Chooser(rules, settings, self.mask, self.end)
        self.open = self._first_open()
        self.context = self._encode()

    def _declare_encoder(self, traced: list[torch.Tensor], signature: _Signature) -> None:
        length = None
        for name, example in zip(self.steps.encoder_inputs, traced, strict=True):
            if name == "input_ids":
                value = signature.tokens(name, "length", self.rules.encoder_context)
            else:
                value = signature.like(name, example, length)
            self.encoder_inputs[name] = value
            length = value.shape[1] if length is None else length

    def _end(self, max_new_tokens: Value) -> Size:
        """The length that sequences may reach."""
        b, rules, start = self.b, self.rules, self.prompt.shape[1]
        least = UP_TO_MAX_LENGTH if rules.max_length else 0
        b.require(max_new_tokens >= least, f'"max_new_tokens" must be at least {least}')
        end = max_new_tokens.apply("minimum", LARGEST_SIZE) + start
        end = b.select(max_new_tokens < 0, rules.max_length, end)
        return b.read(end.apply("minimum", rules.context or LARGEST_SIZE))

    def _first_open(self) -> Size | None:
        """Where the prompts leave the language open, or their length."""
        if not self.rules.languages:
            return None
        b, length = self.b, self.prompt.shape[1]
        places = b.select(self.prompt.apply("equal", OPEN), b.iota(length), length)
        return b.read(places.reduce("min", [0, 1]))

    def _encode(self) -> list[Value]:
        """Makes the weights too. Gives what a step takes of the encoder."""
        weights, encoder = Weights(self.b), self.steps.encoder
        self.steps.step.declare_weights(weights)
        if not encoder:
            return []
        encoder.declare_weights(weights)
        mask = self.encoder_inputs.get("attention_mask")
        encoded = encoder(self.b, list(self.encoder_inputs.values()))
        return encoded if mask is None else [*encoded, mask]

    def tokens(self) -> Value:
        b, start = self.b, self.prompt.shape[1]
        sequences = self.prompt.transpose([1, 0])
        finished = b.full([self.batch, 1], False, torch.bool)
        caches = [b.full([0, self.batch, *x.shape[2:]], 0, x.dtype) for x in self.steps.caches]
        initial = [sequences, self._unread(sequences, 0), finished, *caches]
        sequences = tensor_of(b.loop(sequences.like(start) < self.end, initial, self._trip)[0])
        return sequences.slice(0, start, sequences.shape[0] - start).transpose([1, 0])

    def _unread(self, sequences: Value, read: Size) -> Value:
        """The tokens for the next trip, as [batch, count]."""
        end = sequences.shape[0]
        if self.open is not None:
            end = self.b.formula("select(less(a, b), b, c)", read, self.open, end)
        count = self.b.formula("min(max(a - b, 0), c)", end, read, self.chunk)
        return sequences.slice(0, read, count).transpose([1, 0])

    def _trip(self, sequences: Value, tokens: Value, finished: Value, *past: Value) -> list[Value]:
        b, length = self.b, sequences.shape[0]
        read = past[0].shape[0] + tokens.shape[1]
        context = self.context or [lengthened(self.mask, length).slice(1, 0, read)]
        logits, *caches = self.steps.step(b, [tokens, *context, *past])
        outcome = b.branch(
            sequences.like(read) < length,
            lambda: [b.scalar(True, torch.bool), self._filled(sequences, read, logits), finished],
            lambda: self._extend(sequences, finished, logits),
        )
        goes_on, sequences, finished = map(tensor_of, outcome)
        return [goes_on, sequences, self._unread(sequences, read), finished, *caches]

    def _filled(self, sequences: Value, place: Size, logits: Value) -> Value:
        """With the likeliest language, where the prompt leaves this place open."""
        if self.open is None:
            return sequences
        b, language = self.b, likeliest(logits, self.rules.languages.values())
        here = b.iota(sequences.shape[0]).unsqueeze(1).apply("equal", place)
        return b.select(here & sequences.apply("equal", OPEN), language.squeeze(1), sequences)

    def _extend(self, sequences: Value, finished: Value, logits: Value) -> list[Value]:
        """Gives whether to go on, the longer sequences, and which of them have ended."""
        b = self.b
        chosen = self.chooser.choose(logits, sequences.transpose([1, 0]))
        tokens = b.select(finished, self.rules.pad, chosen)
        for eos in self.rules.eos:
            finished |= tokens.apply("equal", eos)
        sequences = b.op("concat", sequences, tokens.reshape([1, self.batch]), axis=0)
        unfinished = ~finished.reduce("min", [0]).reshape([])
        wanted = b.op("callback", tokens.squeeze(1)).apply("equal", 0)
        has_room = sequences.like(sequences.shape[0]) < self.end
        return [unfinished & wanted & has_room, sequences, finished]


def generation_module(
    model: Any, generation_config: object, examples: Mapping[str, torch.Tensor] | None
) -> Module:
    rules, steps = Rules(model, generation_config), Steps(model, examples)
    b = Builder()
    b.begin_function("main")
    signature = _Signature(b)
    b.output("tokens", _Generation(b, steps, rules, signature).tokens())
    signature.add_defaults()
    return b.finish()
