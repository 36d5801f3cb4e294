/* Matches the references that --expect gives to a function's results. */
#include "tools/cli/given.h"
#include "tools/cli/results.h"
#include "vm/tensor.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const flag expect_flag = {"--expect", 0, "[NAME=]TENSOR",
                          "compare with a reference, or a folder of them; may be repeated"};
const flag rtol_flag = {"--rtol", 0, "NUMBER", "the relative tolerance for floats (f32: 1e-4)"};
const flag atol_flag = {"--atol", 0, "NUMBER",
                        "the absolute one (f32: 1e-4, less for small values)"};

static void expect(invocation *call, result *checked, const given_tensor *given)
{
    if (checked->expected)
        fail(call, "%s has two references", quoted(&call->memory, checked->parameter->name));
    tvmb_tensor *tensor = copy_to_tensor(call, read_given(call, given, checked->parameter));
    checked->expected = arena_copy(&call->memory, &tensor->view, sizeof tensor->view);
}

static void expect_folder(invocation *call, results all, const char *folder)
{
    bool found = false;
    size_t outputs = 0;
    for (size_t i = 0; i < all.count; i++) {
        outputs += !all.at[i].parameter->mutated;
        const char *path = arena_format(&call->memory, "%s/%s", folder, all.at[i].file_name);
        if (access(path, F_OK) == 0) {
            expect(call, &all.at[i], &(given_tensor){NULL, path});
            found = true;
        }
    }
    if (!found)
        fail(call, "%s holds no reference, such as output_0.npy", folder);
    if (access(arena_format(&call->memory, "%s/output_%zu.npy", folder, outputs), F_OK) == 0)
        fail(call, "%s holds more outputs than the function's %zu", folder, outputs);
}

static bool is_folder(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

static result *find_result(invocation *call, results all, const char *name)
{
    misspelling word = {name};
    const char *names = "";
    for (size_t i = 0; i < all.count; i++) {
        const char *known = all.at[i].parameter->name;
        if (strcmp(known, name) == 0)
            return &all.at[i];
        misspelling_compare(&word, known);
        names = append_name(call, names, known);
    }
    fail(call, "unknown output %s; the outputs are %s", misspelt(call, &word), names);
}

static result *next_result(invocation *call, results all)
{
    for (size_t i = 0; i < all.count; i++) {
        if (!all.at[i].expected)
            return &all.at[i];
    }
    fail(call, "too many references: the function gives %zu", all.count);
}

void read_references(invocation *call, results all)
{
    strings names = {0};
    for (size_t i = 0; i < all.count; i++)
        ARRAY_PUSH(&call->memory, names, all.at[i].parameter->name);

    strings arguments = flag_values(call, &expect_flag);
    strings tensors = {0};
    for (size_t i = 0; i < arguments.count; i++) {
        if (is_folder(arguments.at[i]))
            expect_folder(call, all, arguments.at[i]);
        else
            ARRAY_PUSH(&call->memory, tensors, arguments.at[i]);
    }
    given_tensors given = list_given(call, tensors, names);
    for (const given_tensor *each = given.at; each < given.at + given.count; each++)
        expect(call, each->name ? find_result(call, all, each->name) : next_result(call, all),
               each);
}
