/* `tvmb inspect`: shows the signatures, sizes, metadata and bytecode of a model, or draws it. */
#include "kernels/base/magic.h"
#include "kernels/base/text.h"
#include "kernels/base/view.h"
#include "kernels/registry/registry.h"
#include "tools/cli/arena_size.h"
#include "tools/cli/dot.h"
#include "tools/cli/model.h"
#include "tools/cli/pipe.h"
#include "vm/content.h"
#include "vm/executable.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const flag brief_flag = {"--brief", 0, NULL, "leave out the constants and bytecode"};
static const flag dot_flag = {"--dot", 0, NULL, "print the optimised graph for Graphviz"};
static const flag verify_flag = {"--verify", 0, NULL, "checksum the weights too"};
static const flag target_flag = {"--device", 0, "NAME", "list the ops that it leaves to the CPU",
                                 (const char *const[]){"cpu", "cuda", NULL}};

static const char assumptions_key[] = "tvmb.assumptions.";

typedef struct inspection {
    invocation *call;
    const tvmb_executable *executable;
    const image *content;
    symbols known;
    const char *bytecode; /* NULL in a brief report */
} inspection;

/* ---- Sizes ---- */

/* Constants that are equal share their bytes. */
static int64_t weight_bytes(const inspection *self)
{
    table seen = {0};
    int64_t total = 0;
    for (uint32_t i = 0; i < self->content->constant_count; i++) {
        const tvmb_view *constant = &self->content->constants[i];
        int64_t key[] = {(intptr_t)constant->data, view_stored_size(constant)};
        if (!table_put(&self->call->memory, &seen, key, sizeof key)->number++)
            total += key[1];
    }
    return total;
}

static int64_t code_bytes(const image *content)
{
    int64_t total = 0;
    for (uint32_t i = 0; i < content->function_count; i++)
        total += content->functions[i].code_size * (int64_t)sizeof(uint32_t);
    return total;
}

static void print_bytes(text *out, int64_t bytes)
{
    static const char prefixes[] = "KMGTPE";
    text_append(out, "%" PRId64 " bytes", bytes);
    int power = 0;
    double scaled = (double)bytes;
    for (; scaled >= 1024; power++)
        scaled /= 1024;
    if (power)
        text_append(out, " (%.1f %ciB)", scaled, prefixes[power - 1]);
}

/* The shape at the sizes of --dim. False if that leaves it open, or it is fixed anyway. */
static bool evaluate_shape(symbols known, const tvmb_parameter *parameter, int64_t *shape)
{
    bool has_formula = false;
    for (int axis = 0; axis < parameter->rank; axis++) {
        const char *formula = parameter->dimensions[axis];
        shape[axis] = formula ? evaluate_size(known, formula) : parameter->shape[axis];
        has_formula |= formula != NULL;
        if (shape[axis] < 0)
            return false;
    }
    return has_formula;
}

/* ---- Reports ---- */

static void print_shape(invocation *call, const tvmb_parameter *parameter, bool as_json)
{
    text_append(&call->out, "[");
    for (int axis = 0; axis < parameter->rank; axis++) {
        const char *formula = parameter->dimensions[axis];
        text_append(&call->out, "%s", axis ? ", " : "");
        if (!formula)
            text_append(&call->out, "%" PRId64, parameter->shape[axis]);
        else if (as_json)
            text_append_quoted(&call->out, formula);
        else
            text_append_escaped(&call->out, formula);
    }
    text_append(&call->out, "]");
}

static void print_parameters(const inspection *self, const char *role,
                             const tvmb_parameter *parameters, size_t count)
{
    invocation *call = self->call;
    for (const tvmb_parameter *each = parameters; each < parameters + count; each++) {
        text_append(&call->out, "  %-6s %s: %s", role, display_name(call, each->name),
                    tvmb_dtype_name(each->dtype));
        print_shape(call, each, false);
        int64_t shape[TVMB_MAX_RANK];
        if (evaluate_shape(self->known, each, shape)) {
            text_append(&call->out, " = ");
            text_append_integers(&call->out, shape, each->rank);
        }
        text_append(&call->out, "%s%s\n", each->mutated ? " (updated)" : "",
                    each->has_default ? " (optional)" : "");
    }
}

static void print_arena(const inspection *self, const image_function *function)
{
    text *out = &self->call->out;
    arena_size size = measure_arena(self->call, self->content, function, self->known);
    text_append(out, "  arena  ");
    if (size.is_formula) {
        text_append_escaped(out, size.formula);
        text_append(out, "%s", size.bytes < 0 ? " bytes" : " = ");
    }
    if (size.bytes >= 0)
        print_bytes(out, size.bytes);
    for (const arena_term *term = size.terms.at; term < size.terms.at + size.terms.count; term++) {
        text_append(out, "\n         %s %s", term->name,
                    term->formula ? "= " : "is known only as it runs");
        text_append_escaped(out, term->formula ? term->formula : "");
    }
    text_append(out, "\n");
}

static void print_assumptions(invocation *call, const tvmb_executable *executable,
                              const char *function)
{
    const char *key = arena_format(&call->memory, "%s%s", assumptions_key, function);
    for (const char *at = tvmb_executable_metadata(executable, key); at && *at; at += *at == '\n') {
        int length = (int)strcspn(at, "\n");
        text_append(&call->out, "  where  %s\n",
                    quoted(&call->memory, arena_format(&call->memory, "%.*s", length, at)));
        at += length;
    }
}

static void print_cpu_ops(invocation *call, const tvmb_executable *executable, bool as_json)
{
    const char *target = flag_value(call, &target_flag);
    if (!target)
        return;
    const device *found;
    if (gpu_ordinal(target) < 0) /* a GPU need not be there */
        arena_check(&call->memory, registry_find_device(NULL, target, &found));

    const char *list = "";
    const char *op;
    for (size_t i = 0; (op = tvmb_executable_cpu_op(executable, target, i)); i++)
        list = arena_format(&call->memory, "%s%s%s", list, i ? ", " : "",
                            as_json ? quoted(&call->memory, op) : op);
    if (as_json)
        text_append(&call->out, ", \"cpu_ops\": [%s]", list);
    else
        text_append(&call->out, "ops that %s leaves to the CPU: %s\n", target,
                    *list ? list : "none");
}

static void print_report(const inspection *self)
{
    invocation *call = self->call;
    const tvmb_executable *executable = self->executable;
    text_append(&call->out, "%s: ", call->operand);
    print_bytes(&call->out, (int64_t)executable_content(executable).size);
    text_append(&call->out, "\n  weights  ");
    print_bytes(&call->out, weight_bytes(self));
    text_append(&call->out, "\n  bytecode ");
    print_bytes(&call->out, code_bytes(self->content));
    text_append(&call->out, "\n");
    for (uint32_t i = 0; i < self->content->function_count; i++) {
        const image_function *function = &self->content->functions[i];
        text_append(&call->out, "function %s\n", display_name(call, function->name));
        print_parameters(self, "input", function->inputs, function->input_count);
        print_parameters(self, "output", function->outputs, function->output_count);
        print_assumptions(call, executable, function->name);
        print_arena(self, function);
    }
    const char *name;
    for (size_t i = 0; (name = tvmb_executable_metadata_key(executable, i)); i++) {
        if (strncmp(name, assumptions_key, strlen(assumptions_key)) != 0)
            text_append(&call->out, "metadata %s: %s\n", display_name(call, name),
                        quoted(&call->memory, tvmb_executable_metadata(executable, name)));
    }
    print_cpu_ops(call, executable, false);
    if (self->bytecode)
        text_append(&call->out, "\n%s", self->bytecode);
}

static void print_parameters_json(const inspection *self, const char *key,
                                  const tvmb_parameter *parameters, size_t count)
{
    invocation *call = self->call;
    text_append(&call->out, ", \"%s\": [", key);
    for (const tvmb_parameter *each = parameters; each < parameters + count; each++) {
        text_append(&call->out, "%s{\"name\": %s, \"dtype\": \"%s\", \"shape\": ",
                    each > parameters ? ", " : "", quoted(&call->memory, each->name),
                    tvmb_dtype_name(each->dtype));
        print_shape(call, each, true);
        int64_t shape[TVMB_MAX_RANK];
        if (evaluate_shape(self->known, each, shape)) {
            text_append(&call->out, ", \"sizes\": ");
            text_append_integers(&call->out, shape, each->rank);
        }
        text_append(&call->out, "%s%s}", each->mutated ? ", \"updated\": true" : "",
                    each->has_default ? ", \"optional\": true" : "");
    }
    text_append(&call->out, "]");
}

static void print_arena_json(const inspection *self, const image_function *function)
{
    text *out = &self->call->out;
    arena *memory = &self->call->memory;
    arena_size size = measure_arena(self->call, self->content, function, self->known);
    text_append(out, ", \"arena\": {\"formula\": %s, \"terms\": {", quoted(memory, size.formula));
    for (const arena_term *term = size.terms.at; term < size.terms.at + size.terms.count; term++)
        text_append(out, "%s\"%s\": %s", term > size.terms.at ? ", " : "", term->name,
                    term->formula ? quoted(memory, term->formula) : "null");
    text_append(out, "}, \"bytes\": %s}",
                size.bytes < 0 ? "null" : arena_format(memory, "%" PRId64, size.bytes));
}

static void print_report_json(const inspection *self)
{
    invocation *call = self->call;
    const tvmb_executable *executable = self->executable;
    text_append(&call->out,
                "{\"bytes\": %zu, \"weight_bytes\": %" PRId64 ", \"bytecode_bytes\": %" PRId64
                ", \"functions\": [",
                executable_content(executable).size, weight_bytes(self), code_bytes(self->content));
    for (uint32_t i = 0; i < self->content->function_count; i++) {
        const image_function *function = &self->content->functions[i];
        text_append(&call->out, "%s{\"name\": %s", i ? ", " : "",
                    quoted(&call->memory, function->name));
        print_parameters_json(self, "inputs", function->inputs, function->input_count);
        print_parameters_json(self, "outputs", function->outputs, function->output_count);
        print_arena_json(self, function);
        text_append(&call->out, "}");
    }
    text_append(&call->out, "], \"metadata\": {");
    const char *name;
    for (size_t i = 0; (name = tvmb_executable_metadata_key(executable, i)); i++)
        text_append(&call->out, "%s%s: %s", i ? ", " : "", quoted(&call->memory, name),
                    quoted(&call->memory, tvmb_executable_metadata(executable, name)));
    text_append(&call->out, "}");
    print_cpu_ops(call, executable, true);
    if (self->bytecode)
        text_append(&call->out, ", \"bytecode\": %s", quoted(&call->memory, self->bytecode));
    text_append(&call->out, "}\n");
}

/* ---- The subcommand ---- */

/* A damaged .tvmb file is known by its name, so that the loader is the one to explain it. */
static tvmb_executable *load_or_compile(invocation *call)
{
    const char *path = call->operand;
    if (has_suffix(path, ".tvmb") ||
        (!is_pipe(path) && magic_at(arena_map_file(&call->memory, path), 0, "\x89TVMB")))
        return load_executable(call, flag_value(call, &verify_flag));
    if (is_exported_program(path))
        fail(call, "%s: reading a .pt2 file can run code in it; if you trust it, compile it first",
             path);
    tvmb_import_options import = {sizeof import};
    return compile_model(call, read_model(call, import), NULL);
}

static symbols read_sizes(invocation *call, const image *content)
{
    symbols known = {0};
    for (uint32_t i = 0; i < content->function_count; i++) {
        for (uint32_t j = 0; j < content->functions[i].input_count; j++)
            add_symbols(call, &known, &content->functions[i].inputs[j], NULL);
    }
    apply_dim_flags(call, known);
    return known;
}

static const char *disassemble(invocation *call, const tvmb_executable *executable)
{
    char *bytecode;
    arena_check(&call->memory, tvmb_executable_disassemble(executable, &bytecode));
    arena_defer(&call->memory, free, bytecode);
    return bytecode;
}

static void inspect(invocation *call)
{
    bool draws = flag_value(call, &dot_flag);
    if (draws && flag_value(call, &json_flag))
        fail_usage(call, "--dot and --json cannot share the output");
    inspection self = {call, load_or_compile(call)};
    self.content = executable_image(self.executable);
    self.known = read_sizes(call, self.content);
    if (!draws && !flag_value(call, &brief_flag))
        self.bytecode = disassemble(call, self.executable);

    if (draws)
        print_dot(call, self.content, self.known);
    else if (flag_value(call, &json_flag))
        print_report_json(&self);
    else
        print_report(&self);
}

const subcommand inspect_command = {
    .name = "inspect",
    .operand = "FILE",
    .summary = "Show a model's inputs, outputs, sizes and bytecode, or draw it",
    .details = "A model that is not a .tvmb file is compiled first.\n\n"
               "  tvmb inspect model.tvmb --brief --dim batch=4\n"
               "  tvmb inspect model.tvmb --dot | dot -Tsvg -o model.svg\n",
    .flags = (const flag *const[]){&brief_flag, &dim_flag, &dot_flag, &verify_flag, &target_flag,
                                   &plugin_flag, &json_flag, &help_flag, NULL},
    .run = inspect,
};
