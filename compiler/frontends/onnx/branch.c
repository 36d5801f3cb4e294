/* Ranks are static here and dynamic in ONNX. Exporters use that freedom: PyTorch writes `squeeze`
 * as an If whose branches differ in rank, and leaves behind branches that no input can pass. This
 * file finds by trial which ways can be typed.
 *
 * An If first tries to join its branches right after itself, and each is then a root. If ranks
 * still differ there, between its branches or within one, it forks: it tries again with its
 * branches in line, each followed by all the rest. */
#include "compiler/frontends/onnx/branch.h"

enum {
    MAX_COPIES = 3,  /* so no node is built into more than 2^3 branches */
    MAX_FORKS = 200, /* each holds a few kilobytes of stack */
};

/* Tries at building one way or both, all from the same point. */
typedef struct trial {
    ir_builder *b;
    onnx_call *call;
    const onnx_ways *ways;
    bool with_rest;
    onnx_root root;          /* as each way starts with it */
    ARRAY(size_t) positions; /* likewise, of the call's scope and its callers' */

    bool current;     /* the way being built */
    bool is_built[2]; /* by the way's condition */
    ir_values results[2];
    const char *excuse; /* why the other way is left out, when only one is built */
} trial;

/* What a try threw. It holds no status, so a later throw leaks nothing. */
typedef struct failure {
    tvmb_code code;
    const char *message;
    size_t progress; /* in steps */
} failure;

static onnx_scope *calling_scope(const onnx_scope *scope)
{
    return scope->caller ? scope->caller->scope : NULL;
}

static trial begin_trial(ir_builder *b, onnx_call *call, const onnx_ways *ways, bool with_rest)
{
    trial t = {b, call, ways, with_rest, *call->scope->root};
    for (const onnx_scope *scope = call->scope; scope; scope = calling_scope(scope))
        ARRAY_PUSH(b->memory, t.positions, scope->position);
    return t;
}

static void rewind_scopes(const trial *t)
{
    onnx_scope *scope = t->call->scope;
    *scope->root = t->root;
    for (size_t i = 0; scope; i++, scope = calling_scope(scope)) {
        scope->position = t->positions.at[i];
        scope->is_finished = false;
    }
}

static ir_values wanted_outputs(ir_builder *b, const onnx_call *call)
{
    ir_values outputs = {0};
    for (int i = 0; i < call->output_count; i++) {
        if (onnx_wants_output(call, i))
            ARRAY_PUSH(b->memory, outputs, call->outputs[i]);
    }
    return outputs;
}

static ir_values build_way(ir_builder *b, trial *t, bool condition)
{
    rewind_scopes(t);
    t->current = condition;
    t->ways->way(b, t->call, condition, t->ways->state);
    t->results[condition] = t->with_rest ? onnx_lower_rest(b, t->call) : wanted_outputs(b, t->call);
    t->is_built[condition] = true;
    return t->results[condition];
}

/* A fork builds the unlikely way first: if that fails, it tends to do so at once. */
static bool is_inverted(const trial *t)
{
    return t->with_rest && t->ways->likely;
}

static ir_values build_branch(ir_builder *b, bool condition, void *state)
{
    trial *t = state;
    return build_way(b, t, condition != is_inverted(t));
}

static void build_both(void *state)
{
    trial *t = state;
    onnx_call *call = t->call;
    ir_value *condition = t->ways->condition;
    if (is_inverted(t))
        condition = ir_unary(t->b, FN_NOT, condition);
    ir_values results = ir_if(t->b, condition, build_branch, t);
    onnx_copy_marks(t->b, call->scope->importer, results, t->results[t->current]);
    if (t->with_rest) {
        call->scope->root->results = results;
        return;
    }
    for (int i = 0, next = 0; i < call->output_count; i++) {
        if (onnx_wants_output(call, i))
            onnx_set_output(call, i, results.at[next++]);
    }
}

static void build_current_only(void *state)
{
    trial *t = state;
    dim condition = ir_to_dim(t->b, t->ways->condition, 0, (dim_range){0, 1});
    ir_require(t->b, RELATION_EQUAL, condition, t->current,
               "these inputs take a branch that was not compiled: %s", t->excuse);
    build_way(t->b, t, t->current);
}

static failure run_trial(trial *t, void (*work)(void *))
{
    tvmb_status status = ir_try(t->b, work, t);
    if (!status)
        return (failure){TVMB_OK};
    if (t->root.joiner && t->root.joiner->must_fork)
        arena_throw(t->b->memory, status);

    failure failed = {tvmb_status_code(status)};
    failed.message = arena_take_message(t->b->memory, status);
    for (const onnx_scope *scope = t->call->scope; scope; scope = calling_scope(scope))
        failed.progress += scope->position;
    return failed;
}

static _Noreturn void throw_failure(const trial *t, failure failed)
{
    onnx_fail(t->b->memory, failed.code, "%s", failed.message);
}

static failure try_only(trial *t, bool condition, const char *excuse)
{
    t->current = condition;
    t->excuse = excuse;
    return run_trial(t, build_current_only);
}

/* If both ways fail, the fault is taken to be that of the one which came further. */
static void keep_other_way(trial *t, bool failed_way, failure first)
{
    if (t->ways->needs_likely && failed_way == t->ways->likely)
        throw_failure(t, first);
    failure second = try_only(t, !failed_way, first.message);
    if (second.code != TVMB_OK)
        throw_failure(t, second.progress > first.progress ? second : first);
}

bool onnx_is_known(ir_builder *b, const ir_value *condition, bool value)
{
    const dim *known = ir_static_count(condition) == 1 ? ir_known_dims(b, condition) : NULL;
    return known && dim_is_constant(known[0]) && (known[0] != 0) == value;
}

/* Builds the one way that a known condition takes, and says whether it did. */
static bool build_if_known(ir_builder *b, onnx_call *call, const onnx_ways *ways)
{
    bool holds = onnx_is_known(b, ways->condition, true);
    if (!holds && !onnx_is_known(b, ways->condition, false))
        return false;
    ways->way(b, call, holds, ways->state);
    return true;
}

void onnx_branch(ir_builder *b, onnx_call *call, const onnx_ways *ways)
{
    if (build_if_known(b, call, ways))
        return;
    trial t = begin_trial(b, call, ways, false);
    call->is_joining = true;
    failure failed = run_trial(&t, build_both);
    call->is_joining = false;
    if (failed.code == TVMB_OK)
        return;
    if (call->must_fork || (t.is_built[false] && t.is_built[true]))
        onnx_fork(b, call, ways);
    else if (failed.code == TVMB_UNSUPPORTED) /* the model is right, so say so now */
        throw_failure(&t, failed);
    else
        keep_other_way(&t, t.current, failed);
}

/* How many of a root's results have the rank that its loop needs, or else that it declares. */
static int fitting_ranks(const onnx_root *root, ir_values results)
{
    int count = 0;
    for (size_t i = 0; i < results.count; i++) {
        const onnx_type *declared = &root->graph->outputs.at[i].type;
        int rank = results.at[i]->rank;
        if (i < root->carried.count)
            count += rank == root->carried.at[i]->rank;
        else
            count += declared->has_shape && (int64_t)declared->shape.count == rank;
    }
    return count;
}

/* Both ways reach the end of the root, with results that cannot be joined. */
static bool choose_way(const trial *t)
{
    if (t->root.joiner) {
        t->root.joiner->must_fork = true;
        ir_fail(t->b, TVMB_UNSUPPORTED, "the rank of a result depends on the inputs");
    }
    bool way = t->ways->likely;
    if (t->ways->needs_likely)
        return way;
    int fit = fitting_ranks(&t->root, t->results[way]);
    return fitting_ranks(&t->root, t->results[!way]) > fit ? !way : way;
}

void onnx_fork(ir_builder *b, onnx_call *call, const onnx_ways *ways)
{
    if (build_if_known(b, call, ways))
        return;
    trial t = begin_trial(b, call, ways, true);
    if (++t.root.forks > MAX_FORKS) {
        b->memory->has_given_up = true;
        ir_fail(b, TVMB_UNSUPPORTED, "more than %d ranks depend on the inputs", MAX_FORKS);
    }

    bool way = ways->likely;
    const char *excuse = "too many ranks depend on the inputs";
    if (t.root.copies < MAX_COPIES) {
        t.root.copies++;
        failure failed = run_trial(&t, build_both);
        t.root.copies--;
        if (failed.code == TVMB_OK)
            return;
        if (!t.is_built[false] || !t.is_built[true]) {
            keep_other_way(&t, t.current, failed);
            return;
        }
        way = choose_way(&t);
        excuse = "it gives an output another rank, and ranks are fixed at compile time";
    }
    failure failed = try_only(&t, way, excuse);
    if (failed.code != TVMB_OK)
        keep_other_way(&t, way, failed);
}
