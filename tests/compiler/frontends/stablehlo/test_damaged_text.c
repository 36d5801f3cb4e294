/* Reads cut and damaged copies of MLIR text, and fails each allocation. These are in C so that the
 * sanitizers see them; what programs mean is tested from Python. */
#include "tests/compiler/frontends/compile.h"
#include "tests/support/allocations.h"

static const char program_text[] =
    "#l = loc(\"a\\22\"(callsite(\"f.py\":1:2 to :3 at fused[unknown])))\n"
    "!v = tensor<?x2xf32>\n"
    "!s = tensor<f32>\n"
    "!i = tensor<i32>\n"
    "module @m attributes {a = [1.5 : f32, #b.c<(d)>], e = array<i64: 1>} {\n"
    "func.func @main(%x: !v {k = \"\"} loc(#l), %t: tuple<!i, !s>) -> (!v, tensor<?xf32>) {\n"
    " %i = stablehlo.get_tuple_element %t[0] : (tuple<!i, !s>) -> !i\n"
    " %z = stablehlo.constant dense<\"0x0000803F\"> : !s\n"
    " %w = stablehlo.constant dense<[[1.0e+0, 0x0], [-3., 4]]> : tensor<2x2xf32>\n"
    " %n = stablehlo.get_dimension_size %x, dim = 0 : (!v) -> !i\n"
    " %c = stablehlo.compare GE, %n, %i, SIGNED : (!i, !i) -> tensor<i1>\n"
    " stablehlo.custom_call @shape_assertion(%c, %n) {error_message = \"{0}\"}\n"
    "   : (tensor<i1>, !i) -> ()\n"
    " %p = stablehlo.pad %x, %z, low = [1, 0], high = [0, 0], interior = [1, 0] : (!v, !s) -> !v\n"
    " %d = stablehlo.dot_general %p, %w, contracting_dims = [1] x [0]\n"
    "   : (!v, tensor<2x2xf32>) -> !v\n"
    " %s = stablehlo.slice %w [0:1, 0:2:2] : (tensor<2x2xf32>) -> tensor<1x1xf32>\n"
    " %r = stablehlo.reduce(%d init: %z) applies stablehlo.add across dimensions = [1]\n"
    "   : (!v, !s) -> tensor<?xf32>\n"
    " %l:2 = stablehlo.while(%a = %i, %b = %x) : !i, !v cond {\n"
    "  %m = stablehlo.compare LT, %a, %n : (!i, !i) -> tensor<i1>\n"
    "  stablehlo.return %m : tensor<i1> } do {\n"
    "  %e = call @f(%b) : (!v) -> !v\n"
    "  stablehlo.return %n, %e : !i, !v }\n"
    " return %l#1, %r : !v, tensor<?xf32> }\n"
    "\"func.func\"() <{sym_name = \"f\", sym_visibility = \"private\"}> ({ ^bb0(%x: !v):\n"
    " %0 = \"stablehlo.reverse\"(%x) {dimensions = dense<1> : tensor<1xi64>} : (!v) -> !v\n"
    " \"func.return\"(%0) : (!v) -> () }) : () -> ()\n"
    "}";

typedef struct copy {
    char text[sizeof program_text];
    size_t size;
} copy;

static copy whole_text(void)
{
    copy whole = {.size = sizeof program_text - 1};
    memcpy(whole.text, program_text, sizeof program_text);
    return whole;
}

static tvmb_status compile(void *argument)
{
    const copy *content = argument;
    return try_compiling(content->text, content->size, TVMB_FORMAT_STABLEHLO);
}

static void assert_blames_the_text(tvmb_status status)
{
    if (tvmb_status_code(status) == TVMB_UNSUPPORTED)
        tvmb_status_free(status);
    else
        assert_fails(status, TVMB_INVALID_MODEL, "");
}

static void every_truncation_is_refused(void **state)
{
    (void)state;
    copy content = whole_text();
    assert_ok(compile(&content));
    while (content.size-- > 0)
        assert_blames_the_text(compile(&content));
}

static void a_changed_character_gives_a_program_or_blames_the_text(void **state)
{
    (void)state;
    static const char replacements[] = " 09?\"%)}-";
    copy content = whole_text();
    for (size_t at = 0; at < content.size; at++) {
        for (size_t i = 0; i < sizeof replacements; i++) {
            content.text[at] = replacements[i];
            tvmb_status status = compile(&content);
            if (status)
                assert_blames_the_text(status);
        }
        content.text[at] = program_text[at];
    }
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    copy content = whole_text();
    assert_true(fail_each_allocation(compile, &content) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(a_changed_character_gives_a_program_or_blames_the_text),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
