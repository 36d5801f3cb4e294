/* A plug-in with what the example lacks: effects, several operands and results, each kind of
 * attribute, scratch, a failure, and implementations of a built-in op. */
#include <string.h>
#include <tvmb/kernel.h>

static const tvmb_host *tvmb;

static int64_t count_of(const tvmb_view *view)
{
    int64_t count = 1;
    for (int axis = 0; axis < view->rank; axis++)
        count *= view->shape[axis];
    return count;
}

/* ---- test::tick counts its calls ---- */

static tvmb_status tick_shape(tvmb_query *query)
{
    query->outputs[0] = (tvmb_type){TVMB_I64};
    return NULL;
}

static tvmb_status tick(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan, (void)context;
    static int64_t calls;
    *(int64_t *)call->outputs[0]->data = ++calls;
    return NULL;
}

/* ---- test::mix gives the sum of its operands plus a number, and times that number ---- */

static tvmb_status mix_shape(tvmb_query *query)
{
    query->outputs[0] = query->outputs[1] = query->inputs[0];
    return NULL;
}

static tvmb_status plan_mix(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    tvmb_attribute terms = tvmb->op_attribute(call->op, call->attributes, "terms");
    int64_t number = tvmb->op_attribute(call->op, call->attributes, "base").integers[0];
    for (size_t i = 0; i < terms.count; i++)
        number += terms.integers[i];
    const char *sign = tvmb->op_attribute(call->op, call->attributes, "sign").word;
    *(float *)plan = (float)(strcmp(sign, "minus") == 0 ? -number : number);
    *scratch_size = (size_t)count_of(call->inputs[0]) * sizeof(float);
    return number ? NULL : tvmb->status_create(TVMB_UNSUPPORTED, "the number is zero");
}

static tvmb_status mix(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    float *sums = tvmb->scratch(context);
    for (int64_t i = 0; i < count_of(call->inputs[0]); i++) {
        sums[i] = 0;
        for (int j = 0; j < call->input_count; j++)
            sums[i] += ((const float *)call->inputs[j]->data)[i];
        ((float *)call->outputs[0]->data)[i] = sums[i] + *(const float *)plan;
        ((float *)call->outputs[1]->data)[i] = sums[i] * *(const float *)plan;
    }
    return NULL;
}

/* ---- Convolutions that give only ones, so that a result shows that one ran ---- */

static bool has_many_channels(const tvmb_call *call)
{
    return call->inputs[0]->shape[call->inputs[0]->rank - 1] >= 16;
}

static tvmb_status give_ones(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan, (void)context;
    for (int64_t i = 0; i < count_of(call->outputs[0]); i++)
        ((float *)call->outputs[0]->data)[i] = 1;
    return NULL;
}

static const tvmb_attribute_declaration mix_attributes[] = {
    {"base", TVMB_ATTRIBUTE_INTEGER},
    {"terms", TVMB_ATTRIBUTE_INTEGERS},
    {"sign", TVMB_ATTRIBUTE_WORD, (const char *const[]){"plus", "minus", NULL}},
    {NULL},
};

static const tvmb_op_definition ops[] = {
    {sizeof *ops, "test", "tick", 1, 0, 0, 1, NULL, tick_shape, .has_effects = true},
    {sizeof *ops, "test", "mix", 1, 1, 3, 2, mix_attributes, mix_shape},
};

static const tvmb_implementation kernels[] = {
    {sizeof *kernels, "test::tick", "tick", .run = tick},
    {sizeof *kernels, "test::mix", "mix", .plan_size = sizeof(float), .plan = plan_mix, .run = mix},
    {sizeof *kernels, "conv", "first", .priority = 110, .run = give_ones},
    {sizeof *kernels, "conv", "second", .priority = 115, .run = give_ones},
    {sizeof *kernels, "conv", "third", .priority = 120, .supports = has_many_channels,
     .run = give_ones},
};

TVMB_API tvmb_plugin_entry tvmb_plugin;

tvmb_status tvmb_plugin(const tvmb_host *host, tvmb_registry *registry)
{
    tvmb = host;
    tvmb_status status = NULL;
    for (size_t i = 0; !status && i < sizeof ops / sizeof *ops; i++)
        status = tvmb->registry_add_op(registry, &ops[i]);
    for (size_t i = 0; !status && i < sizeof kernels / sizeof *kernels; i++)
        status = tvmb->registry_add_implementation(registry, &kernels[i]);
    return status;
}
