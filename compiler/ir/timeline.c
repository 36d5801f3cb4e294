/* Times are stored plus one, so that zero means "not yet asked". */
#include "compiler/ir/timeline.h"

#include "compiler/ir/node.h"
#include "kernels/base/integer.h"

static void record(timeline *line, dim value, int64_t time)
{
    table_put(line->dims->memory, &line->times, &value, sizeof value)->number = time + 1;
}

void timeline_bind(void *state, dim symbol)
{
    timeline *line = state;
    record(line, symbol, line->now);
}

int64_t timeline_ready(timeline *line, dim value)
{
    if (dim_is_constant(value))
        return 0;
    int64_t known = table_get(&line->times, &value, sizeof value).number;
    if (known)
        return known - 1;

    const dim_expression *expression = dim_expression_of(line->dims, value);
    int64_t time = 0;
    for (int i = 0; i < expression->count; i++)
        time = int_max(time, timeline_ready(line, expression->operands[i]));
    record(line, value, time);
    return time;
}

typedef struct latest {
    timeline *line;
    int64_t time;
} latest;

static void note_dim(void *state, dim value)
{
    latest *search = state;
    search->time = int_max(search->time, timeline_ready(search->line, value));
}

int64_t timeline_node_ready(timeline *line, const ir_node *node)
{
    latest search = {line, 0};
    ir_visit_dims(node, note_dim, &search);
    return search.time;
}
