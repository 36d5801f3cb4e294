/* The algebra of dims: random formulas against plain integer arithmetic, and the forms that fusion
 * relies on. */
#include "compiler/ir/dim.h"
#include "tests/support/test.h"

enum {
    SYMBOLS = 3,
    POINTS = 24,
    FORMULAS = 60,
    ROUNDS = 400
};

static const char *const names[SYMBOLS] = {"a", "b", "c"};

typedef struct fixture {
    arena memory;
    dim_table dims;
    void (*body)(dim_table *dims);
} fixture;

static void run_body(void *argument)
{
    fixture *f = argument;
    f->body(&f->dims);
}

static tvmb_status with_table(void (*body)(dim_table *dims))
{
    fixture f = {.body = body};
    f.dims.memory = &f.memory;
    tvmb_status status = arena_protect(&f.memory, run_body, &f);
    arena_free(&f.memory);
    return status;
}

static dim resolve(void *dims, const char *name)
{
    return dim_symbol(dims, name);
}

static dim parse(dim_table *dims, const char *formula)
{
    return dim_parse(dims, formula, resolve, dims);
}

static int64_t evaluate(const dim_table *dims, dim value, const int64_t *point)
{
    if (dim_is_constant(value))
        return value;
    const dim_expression *e = dim_expression_of(dims, value);
    if (e->kind == DIM_KIND_SYMBOL)
        return point[e->name[0] - 'a'];

    int64_t operands[DIM_MAX_OPERANDS] = {0};
    int64_t sum = e->constant;
    int64_t product = 1;
    for (int i = 0; i < e->count; i++) {
        operands[i] = evaluate(dims, e->operands[i], point);
        if (e->kind == DIM_KIND_SUM)
            sum += e->coefficients[i] * operands[i];
        else if (e->kind == DIM_KIND_PRODUCT)
            product *= operands[i];
    }
    if (e->kind == DIM_KIND_OPERATION)
        return dim_operation_apply(e->operation, operands[0], operands[1]);
    if (e->kind == DIM_KIND_SELECT)
        return operands[0] ? operands[1] : operands[2];
    return e->kind == DIM_KIND_SUM ? sum : product;
}

static uint64_t seed = 1;

static int random_below(int bound)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (int)(seed >> 33) % bound;
}

/* A formula, and what it should give at each point where it is defined. */
typedef struct sample {
    dim formula;
    int64_t values[POINTS];
    bool undefined[POINTS];
} sample;

static bool is_defined(int operation, int64_t left, int64_t right)
{
    if (operation == DIM_BROADCAST)
        return left >= 0 && right >= 0 && dim_relation_holds(RELATION_BROADCASTS, left, right);
    return operation == DIM_FLOOR_DIVIDE ? right != 0 : true;
}

/* An operation past the last is a select. False if the values grow large enough to overflow. */
static bool combine(dim_table *dims, const sample *x, const sample *y, const sample *z,
                    sample *made)
{
    int operation = random_below(DIM_EQUAL + 2);
    for (int p = 0; p < POINTS; p++) {
        int64_t left = x->values[p];
        int64_t right = y->values[p];
        made->undefined[p] = x->undefined[p] || y->undefined[p] || z->undefined[p] ||
                             !is_defined(operation, left, right);
        made->values[p] = operation <= DIM_EQUAL ? dim_operation_apply(operation, left, right)
                          : left                 ? right
                                                 : z->values[p];
        if (made->values[p] > 5000 || made->values[p] < -5000)
            return false;
    }
    made->formula = operation <= DIM_EQUAL ? dim_apply(dims, operation, x->formula, y->formula)
                                           : dim_select(dims, x->formula, y->formula, z->formula);
    return true;
}

static void check_sample(dim_table *dims, const sample *made, const sample *other,
                         int64_t points[POINTS][SYMBOLS])
{
    dim_range range = dim_range_of(dims, made->formula);
    for (int p = 0; p < POINTS; p++) {
        if (made->undefined[p] || other->undefined[p])
            continue;
        assert_int_equal(evaluate(dims, made->formula, points[p]), made->values[p]);
        assert_true(range.low <= made->values[p] && made->values[p] <= range.high);
        for (dim_relation relation = RELATION_EQUAL; relation <= RELATION_BROADCASTS; relation++) {
            verdict said = dim_decide(dims, relation, made->formula, other->formula);
            if (said != VERDICT_UNKNOWN)
                assert_int_equal(said,
                                 dim_relation_holds(relation, made->values[p], other->values[p]));
        }
    }
}

static void check_random_formulas(dim_table *dims)
{
    int64_t points[POINTS][SYMBOLS];
    sample samples[FORMULAS] = {0};
    int count = 0;
    for (; count < 2 * SYMBOLS + 2; count++) {
        samples[count].formula =
            count < SYMBOLS ? dim_symbol(dims, names[count]) : random_below(12) - 3;
        for (int p = 0; p < POINTS; p++) {
            if (count < SYMBOLS)
                points[p][count] = random_below(p < POINTS / 2 ? 3 : 20);
            samples[count].values[p] = count < SYMBOLS ? points[p][count] : samples[count].formula;
        }
    }
    while (count < FORMULAS) {
        const sample *x = &samples[random_below(count)];
        const sample *y = &samples[random_below(count)];
        if (!combine(dims, x, y, &samples[random_below(count)], &samples[count]))
            continue;
        check_sample(dims, &samples[count], y, points);

        sample reread = samples[count++];
        text written = {0};
        dim_print(&written, dims, reread.formula);
        reread.formula = parse(dims, arena_take_text(dims->memory, &written));
        check_sample(dims, &reread, x, points);
    }
}

static void simplified_formulas_keep_their_values_ranges_and_relations(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++)
        assert_ok(with_table(check_random_formulas));
}

static void check_canonical_forms(dim_table *dims)
{
    static const char *const pairs[][2] = {
        {"a*b*384 // (b*a*32)", "12"},
        {"(a + 1)*(2*b + 2)*c // (b + 1)", "2*c*(a + 1)"},
        {"((a - 1)//2 + 1 - 1)//2 + 1", "(a + 3)//4"},
        {"(4*a + 2) % 2", "0"},
        {"min(min(a, 512), a)", "min(a, 512)"},
        {"min(a, 9223372036854775807)", "a"},
        {"max(a + -9223372036854775808, -1)", "-1"},
        {"max(a - 5, 0) + min(a - 5, 0)", "a - 5"},
        {"broadcast(a, min(a, 512))", "a"},
        {"broadcast(broadcast(a, b), broadcast(c, a))", "broadcast(c, broadcast(b, a))"},
        {"select(equal(a, b), a, b)", "b"},
        {"equal(a, -1)", "0"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_string_equal(dim_to_string(dims, parse(dims, pairs[i][0])),
                            dim_to_string(dims, parse(dims, pairs[i][1])));
    assert_string_equal(dim_to_string(dims, parse(dims, "1 - 'it''s' * 2")), "-2*'it''s' + 1");
}

static void equal_sizes_have_one_form(void **state)
{
    (void)state;
    assert_ok(with_table(check_canonical_forms));
}

static void check_assumption(dim_table *dims)
{
    assert_int_not_equal(parse(dims, "min(a, 3)"), 3);
    dim_assume_at_least(dims, parse(dims, "(a + 1)//2 + 4"), 6);
    assert_int_equal(parse(dims, "min(a, 3)"), 3);
    assert_int_not_equal(parse(dims, "min(a, 4)"), 4);
}

static void a_checked_bound_reaches_the_symbol_under_it(void **state)
{
    (void)state;
    assert_ok(with_table(check_assumption));
}

static void parse_unfinished(dim_table *dims)
{
    parse(dims, "min(a, ");
}

static void nest_without_end(dim_table *dims)
{
    for (dim size = dim_symbol(dims, "a");;)
        size = dim_floor_divide(dims, size, dim_symbol(dims, "b"));
}

static void bad_formulas_are_refused(void **state)
{
    (void)state;
    assert_fails(with_table(parse_unfinished), TVMB_INVALID_MODEL,
                 "expected a number or a symbol at character 8");
    assert_fails(with_table(nest_without_end), TVMB_UNSUPPORTED, "nests over");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(simplified_formulas_keep_their_values_ranges_and_relations),
        cmocka_unit_test(equal_sizes_have_one_form),
        cmocka_unit_test(a_checked_bound_reaches_the_symbol_under_it),
        cmocka_unit_test(bad_formulas_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
