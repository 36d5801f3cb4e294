/* Ranks are static here and dynamic in ONNX. Exporters use that freedom: PyTorch writes `squeeze`
 * as an If whose branches differ in rank, and leaves behind branches that no input can pass. This
 * file finds by trial which ways can be typed. */
#include "compiler/frontends/onnx/branch.h"

enum {
    MAX_COPIES = 3,  /* so no node is built into more than 2^3 branches */
    MAX_FORKS = 200, /* each holds about a kilobyte of stack */
};

/* One try at building one way or both. */
typedef struct trial {
    ir_builder *b;
    onnx_call *call;
    const onnx_ways *ways;
    bool with_rest; /* each way is followed by the rest of the graph */
    onnx_scope start;

    bool current;     /* the way being built */
    bool is_built[2]; /* by the way's condition */
    ir_values results[2];
    const char *excuse; /* why the other way is left out, when only one is built */
} trial;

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
    *t->call->scope = t->start;
    t->current = condition;
    t->ways->way(b, t->call, condition, t->ways->state);
    t->results[condition] = t->with_rest ? onnx_lower_rest(b, t->call) : wanted_outputs(b, t->call);
    t->is_built[condition] = true;
    return t->results[condition];
}

/* The unlikely way is built first: if it fails, it tends to do so at once. */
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
        call->scope->results = results;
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
               "these inputs take a branch that was not compiled (%s)", t->excuse);
    build_way(t->b, t, t->current);
}

static onnx_failure run_trial(trial *t, void (*work)(void *))
{
    onnx_failure failed = onnx_try(t->b, work, t);
    failed.position = t->call->scope->position;
    return failed;
}

static _Noreturn void throw_failure(const trial *t, onnx_failure failed)
{
    onnx_fail(t->b->memory, failed.code, "%s", failed.message);
}

static onnx_failure try_only(trial *t, bool condition, const char *excuse)
{
    t->current = condition;
    t->excuse = excuse;
    return run_trial(t, build_current_only);
}

/* If both ways fail, the fault is taken to be that of the one which came further. */
static void keep_other_way(trial *t, bool failed_way, onnx_failure first)
{
    onnx_failure second = try_only(t, !failed_way, first.message);
    if (second.code != TVMB_OK)
        throw_failure(t, second.position > first.position ? second : first);
}

/* Builds the one way that a known condition takes, and says whether it did. */
static bool build_if_known(ir_builder *b, onnx_call *call, const onnx_ways *ways)
{
    const dim *known = ir_known_dims(b, ways->condition);
    if (!known || !dim_is_constant(known[0]))
        return false;
    ways->way(b, call, known[0] != 0, ways->state);
    return true;
}

void onnx_branch(ir_builder *b, onnx_call *call, const onnx_ways *ways)
{
    if (build_if_known(b, call, ways))
        return;
    trial t = {.b = b, .call = call, .ways = ways, .start = *call->scope};
    onnx_failure failed = run_trial(&t, build_both);
    if (failed.code == TVMB_OK)
        return;
    if (t.is_built[false] && t.is_built[true])
        onnx_fork(b, call, ways);
    else if (failed.code == TVMB_UNSUPPORTED) /* the model is right, so say so now */
        throw_failure(&t, failed);
    else
        keep_other_way(&t, t.current, failed);
}

static bool has_declared_ranks(const onnx_graph *graph, ir_values results)
{
    for (size_t i = 0; i < results.count; i++) {
        const onnx_type *type = &graph->outputs.at[i].type;
        if (type->has_shape && (int64_t)type->shape.count != results.at[i]->rank)
            return false;
    }
    return true;
}

/* Both ways reach the end of the graph, with results that cannot be joined. In a subgraph, what
 * lies outside may yet refuse the choice, so it is noted for the importer to reverse. */
static bool choose_way(const trial *t)
{
    const onnx_graph *graph = t->start.graph;
    bool way = t->ways->likely;
    if (!has_declared_ranks(graph, t->results[way]) && has_declared_ranks(graph, t->results[!way]))
        way = !way;
    if (t->start.depth == 0)
        return way;

    onnx_importer *importer = t->start.importer;
    int guess = 0;
    while (guess < importer->guess_count && importer->guesses[guess] != t->call->step)
        guess++;
    if (guess == importer->guess_count && guess < ONNX_MAX_GUESSES)
        importer->guesses[importer->guess_count++] = t->call->step;
    return way != (importer->reversed_guesses >> guess & 1);
}

void onnx_fork(ir_builder *b, onnx_call *call, const onnx_ways *ways)
{
    if (build_if_known(b, call, ways))
        return;
    trial t = {.b = b, .call = call, .ways = ways, .with_rest = true, .start = *call->scope};
    if (++t.start.forks > MAX_FORKS)
        ir_fail(b, TVMB_UNSUPPORTED, "more than %d ranks depend on the inputs", MAX_FORKS);

    bool way = ways->likely;
    const char *excuse = "too many ranks depend on the inputs";
    if (t.start.copies < MAX_COPIES) {
        t.start.copies++;
        onnx_failure failed = run_trial(&t, build_both);
        t.start.copies--;
        if (failed.code == TVMB_OK)
            return;
        if (!t.is_built[false] || !t.is_built[true]) {
            keep_other_way(&t, t.current, failed);
            return;
        }
        way = choose_way(&t);
        excuse = "it gives an output another rank, and ranks are fixed at compile time";
    }
    onnx_failure failed = try_only(&t, way, excuse);
    if (failed.code != TVMB_OK)
        keep_other_way(&t, way, failed);
}
