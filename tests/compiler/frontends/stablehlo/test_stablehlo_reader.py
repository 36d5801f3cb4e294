"""MLIR text: its forms, its literals, the signatures made of it, and what is said of bad text."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

import tvmb
from support.mlir_text import run_text, type_of

ADD = """
func.func @add(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = stablehlo.add %a, %b : tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
"""


def failure(text):
    with pytest.raises(tvmb.Error) as caught:
        tvmb.compile(text if isinstance(text, bytes) else text.encode())
    return str(caught.value)


def signature(text, function="main"):
    return str(tvmb.compile(text.encode()).functions[function])


def constant(literal, type_):
    return f"""func.func @main() -> {type_} {{
      %0 = stablehlo.constant {literal} : {type_}
      return %0 : {type_}
    }}"""


# ---- Functions ----


@pytest.mark.parametrize("function", ["add", "main"])
def test_a_bare_function_runs_at_any_shape_and_refuses_shapes_that_disagree(function):
    vm = tvmb.VirtualMachine(tvmb.compile(ADD.encode()))
    for shape in [(2, 3), (1, 1), (70, 9), (0, 4)]:
        a, b = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
        np.testing.assert_array_equal(vm[function](a, b).numpy(), a + b, strict=True)
    for other in [(2, 4), (1, 3), (3, 2)]:
        with pytest.raises(tvmb.Error, match="line 3, column 3: the shapes disagree on axis"):
            vm[function](np.ones((2, 3), np.float32), np.ones(other, np.float32))


def test_each_public_function_is_an_entry_and_unreached_ones_are_not_read():
    text = """module @m attributes {a = 1 : i32, b, "c d" = [#foo.bar<(x) -> y>]} {
      sdy.mesh @mesh = <["x"=2]>
      func.func private @unused(%x: tensor<complex<f32>>) { return }
      func.func private @declared(tensor<f32>) -> tensor<f32>
      func.func @"one way"(%x: tensor<i32>) -> tensor<i32> {
        %0 = func.call @twice(%x) : (tensor<i32>) -> tensor<i32>
        %1 = sdy.sharding_constraint %0 <@mesh, []> : tensor<i32>
        %2 = stablehlo.custom_call @Sharding(%1) {mhlo.sharding = ""} : (tensor<i32>) -> tensor<i32>
        %3 = stablehlo.composite "my.op" %2 {decomposition = @twice} : (tensor<i32>) -> tensor<i32>
        func.return %3 : tensor<i32>
      }
      func.func public @twice(%x: tensor<i32>) -> tensor<i32> {
        %0 = stablehlo.add %x, %x : tensor<i32>
        return %0 : tensor<i32>
      }
    }"""
    assert list(tvmb.compile(text.encode()).functions) == ["one way", "twice"]
    assert run_text(text, np.int32(3), function="one way") == [12]


def test_tuples_are_flattened_and_tokens_are_hidden():
    text = """!pair = tuple<tensor<f32>, tuple<tensor<i32>, tensor<i1>>>
    !inner = tuple<tensor<i32>, tensor<i1>>
    func.func @main(%t: !stablehlo.token, %p: !pair)
        -> (!stablehlo.token, tuple<!inner, tensor<f32>>) {
      %0 = stablehlo.get_tuple_element %p[1] : (!pair) -> !inner
      %1 = "stablehlo.get_tuple_element"(%p) {index = 0 : i32} : (!pair) -> tensor<f32>
      %2 = stablehlo.tuple %0, %1 : tuple<!inner, tensor<f32>>
      %3 = stablehlo.after_all %t : !stablehlo.token
      return %3, %2 : !stablehlo.token, tuple<!inner, tensor<f32>>
    }"""
    assert signature(text).startswith("(p.0: float32[], p.1: int32[], p.2: bool[])")
    assert run_text(text, np.float32(1.5), np.int32(7), np.True_) == [7, True, 1.5]


def many_forms(parameters, x):
    y = lax.conv_general_dilated(
        x, parameters["w"], (2,), [(1, 2)], None, (2,), ("NWC", "WIO", "NWC")
    )
    y = lax.cond(y.sum() > 0, jnp.sin, jnp.cos, y)[:, 1::2, ::-1]
    y = lax.fori_loop(0, 3, lambda i, v: v + i, lax.pad(y, 1.0, [(0, 0, 0), (1, -1, 2), (0, 1, 0)]))
    products = jnp.einsum("bij,bkj->bik", y, y, precision="highest")
    rounded = lax.reduce_precision(jnp.concatenate([x, x], 1).transpose(2, 0, 1), 5, 3)
    return {"best": products.argmax(1), "top": lax.top_k(products, 2)[0], "rounded": rounded}


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("locations", ["none", "aliases", "inline"])
def test_every_way_of_printing_gives_the_same_program(generic, locations):
    random = np.random.default_rng(0)
    w, x = (random.standard_normal(shape, np.float32) for shape in [(3, 2, 4), (2, 11, 2)])
    lowered = jax.jit(many_forms).lower({"w": w}, x)
    text = lowered.compiler_ir().operation.get_asm(
        print_generic_op_form=generic,
        enable_debug_info=locations != "none",
        use_local_scope=locations == "inline",
    )
    main = tvmb.compile(text.encode()).functions["main"]
    names = ["arg0", "arg1"] if locations == "none" else ["parameters['w']", "x"]
    assert [parameter.name for parameter in main.inputs] == names
    assert main.outputs[0].name == "result['best']"
    expected = jax.tree.leaves(jax.jit(many_forms)({"w": w}, x))
    for actual, wanted in zip(run_text(text, w, x), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, 1e-5, 1e-5)


def test_a_byte_order_mark_comments_and_windows_line_ends_are_read():
    text = "\ufeff// a comment\n#loc = loc(unknown)\n" + ADD + "// no line end"
    x = np.ones((1, 2), np.float32)
    np.testing.assert_array_equal(run_text(text.replace("\n", "\r\n"), x, x), [x + x])


# ---- Symbolic sizes ----


def exported(function, *shapes, constraints=()):
    scope = export.SymbolicScope(constraints)
    specs = [
        jax.ShapeDtypeStruct(export.symbolic_shape(s, scope=scope), np.float32) for s in shapes
    ]
    return export.export(jax.jit(function))(*specs).mlir_module()


def test_sizes_that_jax_asserts_equal_share_its_name():
    text = exported(lambda x, y: (x * y.T).reshape(-1)[::2], "batch, length", "length, batch")
    assert signature(text) == (
        "(x: float32[batch, length], y: float32[length, batch])"
        " -> (result: float32[floordiv(batch*length + 1, 2)])"
    )


def test_a_broken_shape_assertion_gives_its_message():
    text = exported(lambda x, y: x.sum() + y.sum(), "2*b", "b + 1", constraints=["b >= 2"])
    vm = tvmb.VirtualMachine(tvmb.compile(text.encode()))
    assert float(vm["main"](np.ones(6, np.float32), np.ones(4, np.float32))) == 10
    for sizes, complaint in [
        ((7, 4), "Division had remainder"),
        ((6, 5), r"the specification 'b \+ 1'.*\b5\b.*\b4\b"),
        ((2, 2), "constraint b >= 2"),
        ((0, 1), "Expected value >= 1"),
    ]:
        with pytest.raises(tvmb.Error, match=complaint):
            vm["main"](*(np.ones(size, np.float32) for size in sizes))


def test_the_command_fixes_shapes_and_binds_inputs(tmp_path):
    def command(line):
        arguments = ["tvmb", *line.split()]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)

    (tmp_path / "add.mlir").write_text(ADD)
    assert command("compile add.mlir -o add.tvmb --shape a=rows,2 --bind b=[[1,2]]").returncode == 0
    executable = tvmb.load(tmp_path / "add.tvmb")
    assert str(executable.functions["main"]) == "(a: float32[rows, 2]) -> (output_0: float32[1, 2])"
    assert tvmb.VirtualMachine(executable)["main"]([[3, 5]]).numpy().tolist() == [[4, 7]]

    (tmp_path / "two.mlir").write_text(ADD.replace("@add", "@main") + ADD.replace("?x?xf32", "i32"))
    assert command("compile two.mlir -o two.tvmb --shape a=2,n").returncode == 0
    functions = tvmb.load(tmp_path / "two.tvmb").functions
    assert [functions[name].inputs[0].shape for name in ("main", "add")] == [(2, "n"), ()]

    (tmp_path / "fixed.mlir").write_text(ADD.replace("?", "2"))
    assert "fixes axis 0 at 2" in command("compile fixed.mlir -o add.tvmb --shape a=n,2").stderr
    (tmp_path / "bad.mlir").write_text(ADD.replace("%b :", "%c :"))
    message = command("compile bad.mlir -o add.tvmb").stderr
    assert "bad.mlir: line 3, column 26: %c is not defined" in message


# ---- Literals ----


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ("dense<[[1.5, -2.0e-1], [3., 4]]>", np.float32([[1.5, -0.2], [3, 4]])),
        (
            "dense<[0xFF800000, 0x7FC00000, -0.0, 1.0E+40]>",
            np.float32([-np.inf, np.nan, -0.0, np.inf]),
        ),
        ("dense<[4.9406564584124654E-324, 0.1]>", np.float64([5e-324, 0.1])),
        ("dense<[0x7C00, 6.550400e+04]>", np.float16([np.inf, 65504])),
        ("dense<2.5>", np.full((40, 50), 2.5, np.float32)),
        ('dense<"0x0000803F">', np.ones(3, np.float32)),
        ('dense<"0x0100fFfF">', np.int16([1, -1])),
        (f'dense<"0x{bytes(range(250)).hex()}">', np.arange(250, dtype=np.uint8)),
        ("dense<[255, -128, 0x7F]>", np.int8([-1, -128, 127])),
        ("dense<[18446744073709551615]>", np.uint64([2**64 - 1])),
        ("dense<-9223372036854775808>", np.int64(-(2**63))),
        ("dense<[true, false, 1]>", np.array([True, False, True])),
        ('dense<"0x0501">', np.array([1, 0, 1, 0, 0, 0, 0, 0, 1], bool)),
        ('dense<"0x010001">', np.array([1, 0, 1], bool)),
        ('dense<"0xFF">', np.ones(20, bool)),
        ("dense<>", np.zeros((0, 3), np.float32)),
        ("dense<[[], []]>", np.zeros((2, 0), np.int32)),
    ],
)
def test_a_literal_gives_its_elements(literal, expected):
    (actual,) = run_text(constant(literal, type_of(expected)))
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def test_a_resource_gives_its_elements():
    resources = '{-# dialect_resources: { builtin: { w: "0x040000000100000002000000" } } #-}'
    text = constant("dense_resource<w>", "tensor<2xi32>") + resources
    np.testing.assert_array_equal(run_text(text), [[1, 2]])


# ---- Bad text ----


@pytest.mark.parametrize(
    ("literal", "type_", "complaint"),
    [
        ("dense<[1, 2]>", "3xi32", "needs 3 elements, but the list has fewer"),
        ("dense<[1, 2]>", "1xi32", "needs 1 elements, but the list has more"),
        ("dense<[1]>", "99999999999xi32", "too short"),
        ("dense<>", "2xi32", "expected a number"),
        ("dense<256>", "i8", "not a value of i8"),
        ("dense<-1>", "ui8", "not a value of u8"),
        ("dense<1.5>", "i32", "not a value of i32"),
        ("dense<18446744073709551616>", "ui64", "does not fit in 64 bits"),
        ('dense<"0x000000">', "2xi16", "takes 4 bytes, but this string has 3"),
        ('dense<"0x00G0">', "2xi8", "other than hexadecimal"),
        (f'dense<"0x:{"0" * 199}">', "100xi8", "other than hexadecimal"),
        ("dense<1>", "?xi32", "needs a fixed shape"),
        ("dense_resource<__elided__>", "2xf32", "leaves out its elements"),
    ],
)
def test_a_bad_literal_is_refused(literal, type_, complaint):
    message = failure(constant(literal, f"tensor<{type_}>"))
    assert "line 2, column" in message
    assert complaint in message


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("%b :", "%b#1 :", "line 3, column 26: %b#1 is not defined"),
        ("%0 =", "%a =", "line 3, column 3: %a is defined twice"),
        ("%0 =", "%0:2 =", "line 3, column 3: 2 results are named, but stablehlo.add has 1"),
        ("%b : tensor<?x?xf32>", "%b", "line 4, column 3: expected ':'"),
        ("%b : tensor<?x?xf32>", "%b : tensor<?x?f32>", "line 3, column 41: expected 'x'"),
        ("%a, %b :", "%a :", "at line 3, column 3: it takes 2 operands, not 1"),
        ("%b: tensor<?x?xf32>", "%b: tensor<?xf32>", "must have 2 axes"),
        ("-> tensor<?x?xf32>", "-> tensor<?xf32>", "does not return the types that it declares"),
        (
            "  return %0 : tensor<?x?xf32>\n",
            "",
            "line 4, column 1: a region must end with a return",
        ),
        ("\n}", "", "expected '}', but the text ends"),
        ("stablehlo.add %a, %b", "call @add(%a, %b)", "a function cannot call itself"),
        ("stablehlo.add %a, %b", "call @other(%a, %b)", "line 3, column 3: @other is not defined"),
        ("%a, %b :", "%a, %b {-# :", "line 3, column 29: expected ':'"),
        ("stablehlo.add %a, %b", 'stablehlo.custom_call @"@add"(%a, %b)', "types: @@add (line 3"),
    ],
)
def test_an_error_gives_its_place(old, new, complaint):
    assert complaint in failure(ADD.replace(old, new))


def test_an_error_gives_the_location_that_the_text_does():
    text = ADD.replace("add %a, %b : tensor<?x?xf32>", "and %a, %b : tensor<?x?xf32> loc(#outer)")
    text += """#place = loc("/home/model.py":12:3 to :20)
    #outer = loc(fused["jit(f)/and"(callsite(#place at #outer)), unknown])"""
    assert 'stablehlo.and "jit(f)/and" (model.py:12) at line 3, column 3' in failure(text)


def test_all_that_is_unsupported_is_listed_at_once():
    message = failure("""func.func @main(%x: tensor<2xf8E5M2>, %y: tensor<f32>) {
      %0 = stablehlo.complex %y, %y : tensor<complex<f32>>
      %1 = stablehlo.complex %y, %y : tensor<complex<f32>>
      stablehlo.custom_call @lapack_sgetrf(%y) : (tensor<f32>) -> ()
      return
    }""")
    assert message == (
        "unsupported ops or types: f8E5M2 (line 1, column 1), stablehlo.complex (line 2, column 7),"
        " complex<f32> (line 2, column 7), @lapack_sgetrf (line 4, column 7)"
    )


def test_deep_nesting_and_endless_inlining_are_refused():
    assert "nests over" in failure("module attributes {a = " + "[" * 100000)
    assert "nests over" in failure("module {" * 100000)
    doubling = "".join(
        f"func.func private @f{i}() {{ call @f{i + 1}() : () -> ()\n"
        f"call @f{i + 1}() : () -> ()\n return }}\n"
        for i in range(60)
    )
    text = doubling.replace("private ", "", 1) + "func.func private @f60() { return }"
    assert "too large once it is expanded" in failure(text)
    long = f'%c = "stablehlo.constant"() {{{"a," * 100000} value = 1}} : () -> tensor<i64>'
    assert "too large once" in failure(text.replace("@f60() {", f"@f60() {{ {long}"))


def test_binary_forms_are_recognised_with_advice():
    result = export.export(jax.jit(jnp.negative))(np.float32(1))
    bytecode = result.mlir_module_serialized
    assert "MLIR bytecode" in failure(bytecode)
    assert "stablehlo-translate --deserialize" in failure(bytecode)
    flatbuffer = (40).to_bytes(4, "little") + bytes(300) + bytecode
    assert "jax.export.deserialize" in failure(flatbuffer)
