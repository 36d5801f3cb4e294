/* `tvmb run`: invokes a function once, then saves, shows and compares what it gave. */
#include "compiler/frontends/json/elements.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/npy.h"
#include "tools/cli/progress.h"
#include "tools/cli/results.h"
#include "tools/cli/watch.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    MAX_SHOWN_WHOLE = 24, /* elements, which fill a few lines */
    FIRST_SHOWN = 5,
};

static const flag output_flag = {"--output", 'o', "PATH",
                                 "a folder for .npy files, or a .npy or .safetensors file"};
static const flag random_flag = {"--random", 0, NULL,
                                 "make up the inputs not given; --dim implies this"};

/* Files are numbered, since a name from a model is not to be trusted as a path. */
static results list_results(invocation *call, const runner *function)
{
    arena *memory = &call->memory;
    results all = {0};
    const tvmb_parameter *output;
    for (size_t i = 0;
         (output = tvmb_executable_output(function->executable, function->function, i)); i++)
        ARRAY_PUSH(memory, all, (result){output, arena_format(memory, "output_%zu.npy", i)});
    for (size_t i = 0; i < function->inputs.count; i++) {
        runner_input input = function->inputs.at[i];
        if (input.parameter->mutated)
            ARRAY_PUSH(memory, all,
                       (result){input.parameter, arena_format(memory, "updated_%zu.npy", i),
                                input.tensor});
    }
    return all;
}

static void collect_results(invocation *call, const runner *function, results all)
{
    tvmb_tensor *const *outputs;
    size_t count;
    arena_check(&call->memory,
                tvmb_vm_get_outputs(function->vm, function->function, &outputs, &count));
    for (size_t i = 0; i < all.count; i++) {
        if (i < count)
            all.at[i].tensor = outputs[i];
        all.at[i].view = copy_from_tensor(call, all.at[i].tensor);
    }
}

static void compare_results(invocation *call, results all, tolerance allowed)
{
    const char *differing = "";
    for (result *each = all.at; each < all.at + all.count; each++) {
        if (each->expected && !compare_result(call, each, allowed))
            differing = append_name(call, differing, each->parameter->name);
    }
    if (differing[0])
        call->verdict =
            status_error(TVMB_INVALID_ARGUMENT, "the reference differs for %s", differing);
}

/* ---- Saving ---- */

static void save_in_folder(invocation *call, const char *folder, results all)
{
    make_folders(call, folder);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (size_t i = 0; i < all.count; i++) {
        result *saved = &all.at[i];
        saved->file = arena_format(&call->memory, "%s%s%s", folder, slash, saved->file_name);
        npy_write(&call->memory, saved->file, &saved->view);
    }
}

static void save_as_npy(invocation *call, const char *path, result *only)
{
    only->file = path;
    npy_write(&call->memory, path, &only->view);
}

static void save_as_safetensors(invocation *call, const char *path, results all)
{
    named_tensors tensors = {0};
    for (size_t i = 0; i < all.count; i++) {
        for (size_t j = 0; j < i; j++) {
            if (strcmp(all.at[i].parameter->name, all.at[j].parameter->name) == 0)
                fail(call, "two results are named %s, so they cannot share a safetensors file",
                     quoted(&call->memory, all.at[i].parameter->name));
        }
        ARRAY_PUSH(&call->memory, tensors,
                   (named_tensor){all.at[i].parameter->name, all.at[i].view});
        all.at[i].file = path;
    }
    safetensors_write(&call->memory, path, tensors);
}

/* A folder with the name of a file would only puzzle. */
static void check_output_path(invocation *call, const char *path, results all)
{
    static const char remedy[] = "name a folder or a .safetensors file";
    if (has_suffix(path, ".npz"))
        fail(call, "tvmb writes no .npz file; %s", remedy);
    if (has_suffix(path, ".npy") && all.count != 1)
        fail(call, "a .npy file holds one result, but there are %zu; %s", all.count, remedy);
}

static void save_results(invocation *call, const char *path, results all)
{
    interrupts_defer();
    if (has_suffix(path, ".safetensors"))
        save_as_safetensors(call, path, all);
    else if (has_suffix(path, ".npy") && all.count == 1)
        save_as_npy(call, path, all.at);
    else
        save_in_folder(call, path, all);
    interrupts_resume();
}

/* ---- Showing ---- */

static void print_nested(text *out, const tvmb_view *view, int axis, int64_t start)
{
    if (axis == view->rank) {
        element_write(out, view->dtype, view->data, start);
        return;
    }
    text_append(out, "[");
    int64_t count = view_element_count(view) ? view->shape[axis] : 0;
    for (int64_t i = 0; i < count; i++) {
        text_append(out, "%s", i ? ", " : "");
        print_nested(out, view, axis + 1, start + i * view->strides[axis]);
    }
    text_append(out, "]");
}

static void print_statistics(text *out, const tvmb_view *view)
{
    int64_t count = view_element_count(view);
    int64_t nans = 0;
    double sum = 0;
    double least = NAN;
    double most = NAN;
    for (int64_t i = 0; i < count; i++) {
        double value =
            scalar_cast(scalar_load(view->dtype, view->data, i), view->dtype, TVMB_F64).f;
        nans += isnan(value) != 0;
        sum += isnan(value) ? 0 : value;
        least = fmin(least, value);
        most = fmax(most, value);
    }
    for (int64_t i = 0; i < FIRST_SHOWN; i++) {
        element_write(out, view->dtype, view->data, i);
        text_append(out, ", ");
    }
    text_append(out, "... (");
    if (nans < count)
        text_append(out, "min %g, mean %g, max %g%s", least, sum / (double)(count - nans), most,
                    nans ? ", " : "");
    if (nans)
        text_append(out, "%" PRId64 " NaN", nans);
    text_append(out, ")");
}

static void print_result(invocation *call, const result *shown)
{
    text_append(&call->out, "%s%s: ", display_name(call, shown->parameter->name),
                shown->parameter->mutated ? " (updated)" : "");
    print_type(call, shown->tensor);
    text_append(&call->out, "%s", shown->file ? " -> " : " = ");
    if (shown->file)
        text_append(&call->out, "%s", shown->file);
    else if (view_element_count(&shown->view) <= MAX_SHOWN_WHOLE)
        print_nested(&call->out, &shown->view, 0, 0);
    else
        print_statistics(&call->out, &shown->view);
    text_append(&call->out, "\n");
    if (shown->expected)
        print_comparison(call, shown);
    else if (flag_value(call, &expect_flag))
        text_append(&call->out, "  has no reference\n");
}

static void print_results_json(invocation *call, results all, bool updated)
{
    const char *separator = "";
    for (size_t i = 0; i < all.count; i++) {
        const result *shown = &all.at[i];
        if (shown->parameter->mutated != updated)
            continue;
        text_append(&call->out, "%s{", separator);
        print_type_json(call, shown->parameter->name, shown->tensor);
        text_append(&call->out, ", \"%s\": ", shown->file ? "file" : "value");
        if (shown->file)
            text_append_quoted(&call->out, shown->file);
        else
            print_nested(&call->out, &shown->view, 0, 0);
        if (shown->expected) {
            text_append(&call->out, ", \"reference\": ");
            print_comparison_json(call, shown);
        }
        text_append(&call->out, "}");
        separator = ", ";
    }
}

static void run(invocation *call)
{
    tolerance allowed = {flag_real(call, &rtol_flag, -1), flag_real(call, &atol_flag, -1)};
    if ((allowed.relative >= 0 || allowed.absolute >= 0) && !flag_value(call, &expect_flag))
        fail_usage(call, "--rtol and --atol need --expect");
    runner function =
        prepare_runner(call, flag_value(call, &random_flag) || flag_value(call, &dim_flag));
    results all = list_results(call, &function);
    read_references(call, all);
    const char *path = flag_value(call, &output_flag);
    if (path)
        check_output_path(call, path, all);

    progress_say("running");
    invoke_watched(call, &function);
    collect_results(call, &function, all);
    if (path)
        save_results(call, path, all);
    compare_results(call, all, allowed);

    if (!flag_value(call, &json_flag)) {
        for (size_t i = 0; i < all.count; i++)
            print_result(call, &all.at[i]);
        return;
    }
    text_append(&call->out, "{\"outputs\": [");
    print_results_json(call, all, false);
    text_append(&call->out, "], \"updated\": [");
    print_results_json(call, all, true);
    text_append(&call->out, "]}\n");
}

const subcommand run_command = {
    .name = "run",
    .operand = "FILE.tvmb",
    .summary = "Run a compiled model once",
    .details =
        INPUTS_HELP "\nA folder gets output_0.npy, output_1.npy and so on. Without --output, "
                    "the outputs are printed.\n"
                    "A reference is given as an input is. If one differs, the exit status is 1.\n\n"
                    "  tvmb run model.tvmb -i x.npy -i 'mask=[[1, 1, 0]]' -o results\n"
                    "  tvmb run model.tvmb -i x.npy --expect logits=reference.npy --rtol 1e-3\n",
    .flags =
        (const flag *const[]){&input_flag, &output_flag, &function_flag, &random_flag, &dim_flag,
                              &expect_flag, &rtol_flag, &atol_flag, &dump_flag, &stop_at_nan_flag,
                              VM_FLAGS, &tuning_flag, &plugin_flag, &json_flag, &help_flag, NULL},
    .run = run,
};
