/* A plug-in that adds the op com.example::gate. It splits the last axis of x into halves a and b,
 * and gives a * sigmoid(sharpness * b).
 *
 *     cc -shared -fPIC -O2 plugin.c -o gate.so -lm
 *     tvmb compile model.onnx --plugin gate.so -o model.tvmb
 *     tvmb run model.tvmb --plugin gate.so -i x.npy */
#include <math.h>
#include <tvmb/kernel.h>

static const tvmb_host *tvmb;

static tvmb_status gate_shape(tvmb_query *query)
{
    const tvmb_type *x = &query->inputs[0];
    if (x->dtype != TVMB_F32 || x->rank == 0)
        return tvmb->status_create(TVMB_INVALID_MODEL, "x must be f32, and have an axis");
    tvmb_dim width = x->shape[x->rank - 1];
    query->outputs[0] = *x;
    query->outputs[0].shape[x->rank - 1] =
        tvmb->query_apply(query, TVMB_DIM_FLOOR_DIVIDE, width, 2);
    return tvmb->query_require(query, TVMB_RELATION_EQUAL,
                               tvmb->query_apply(query, TVMB_DIM_MODULO, width, 2), 0,
                               "the last axis must have an even size");
}

typedef struct gate_plan {
    int64_t rows;
    int64_t width;
    float sharpness;
} gate_plan;

/* This runs once for each new set of shapes. */
static tvmb_status gate_plan_call(const tvmb_call *call, void *memory, size_t *scratch_size)
{
    (void)scratch_size;
    const tvmb_view *y = call->outputs[0];
    gate_plan plan = {.rows = 1, .width = y->shape[y->rank - 1]};
    for (int axis = 0; axis < y->rank - 1; axis++)
        plan.rows *= y->shape[axis];
    plan.sharpness = (float)tvmb->op_attribute(call->op, call->attributes, "sharpness").real;
    *(gate_plan *)memory = plan;
    return NULL;
}

typedef struct gate_job {
    const gate_plan *plan;
    const float *x;
    float *y;
} gate_job;

static void gate_row(void *argument, int64_t row, int worker)
{
    (void)worker;
    const gate_job *job = argument;
    int64_t width = job->plan->width;
    const float *a = job->x + 2 * row * width;
    for (int64_t i = 0; i < width; i++)
        job->y[row * width + i] = a[i] / (1 + expf(-job->plan->sharpness * a[width + i]));
}

static tvmb_status gate_run(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    gate_job job = {plan, call->inputs[0]->data, call->outputs[0]->data};
    tvmb->parallel_for(context, job.plan->rows, gate_row, &job);
    return NULL;
}

static const tvmb_op_definition gate = {
    .size = sizeof gate,
    .domain = "com.example",
    .name = "gate",
    .version = 1,
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .attributes = (const tvmb_attribute_declaration[]){{"sharpness", TVMB_ATTRIBUTE_REAL}, {NULL}},
    .shape_rule = gate_shape,
};

static const tvmb_implementation gate_plain = {
    .size = sizeof gate_plain,
    .op = "com.example::gate",
    .name = "gate_plain",
    .plan_size = sizeof(gate_plan),
    .plan = gate_plan_call,
    .run = gate_run,
};

TVMB_API tvmb_plugin_entry tvmb_plugin;

tvmb_status tvmb_plugin(const tvmb_host *host, tvmb_registry *registry)
{
    tvmb = host;
    tvmb_status status = tvmb->registry_add_op(registry, &gate);
    return status ? status : tvmb->registry_add_implementation(registry, &gate_plain);
}
