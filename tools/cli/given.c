/* Tells names from paths in arguments, and opens the files that hold several tensors. */
#include "tools/cli/given.h"

#include "compiler/frontends/json/elements.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

/* Both a name and a path may hold "=", so look for a known name, then for a file. */
static const char *name_in(invocation *call, const char *argument, strings names)
{
    const char *longest = NULL;
    for (size_t i = 0; i < names.count; i++) {
        size_t length = strlen(names.at[i]);
        if (strncmp(argument, names.at[i], length) == 0 && argument[length] == '=' &&
            (!longest || length > strlen(longest)))
            longest = names.at[i];
    }
    if (longest || !strchr(argument, '=') || access(argument, F_OK) == 0)
        return longest;
    return arena_format(&call->memory, "%.*s", (int)strcspn(argument, "="), argument);
}

/* numpy.savez calls the arrays that it is given by position arr_0, arr_1 and so on. */
static bool is_positional(const char *name, strings names)
{
    for (size_t i = 0; name && i < names.count; i++) {
        if (strcmp(names.at[i], name) == 0)
            return false;
    }
    return !name || (strncmp(name, "arr_", 4) == 0 && isdigit((unsigned char)name[4]));
}

given_tensors list_given(invocation *call, strings arguments, strings names)
{
    arena *memory = &call->memory;
    given_tensors named = {0};
    given_tensors positional = {0};
    for (size_t i = 0; i < arguments.count; i++) {
        const char *argument = arguments.at[i];
        const char *name = name_in(call, argument, names);
        named_tensors file = {0};
        if (name)
            ARRAY_PUSH(memory, named, (given_tensor){name, argument + strlen(name) + 1});
        else if (is_inline(argument))
            ARRAY_PUSH(memory, positional, (given_tensor){NULL, argument});
        else
            file = read_tensors(call, argument);
        for (const named_tensor *each = file.at; each < file.at + file.count; each++) {
            if (is_positional(each->name, names))
                ARRAY_PUSH(memory, positional, (given_tensor){NULL, argument, &each->view});
            else
                ARRAY_PUSH(memory, named, (given_tensor){each->name, argument, &each->view});
        }
    }
    for (size_t i = 0; i < positional.count; i++)
        ARRAY_PUSH(memory, named, positional.at[i]);
    return named;
}

tvmb_view read_given(invocation *call, const given_tensor *given, const tvmb_parameter *parameter)
{
    if (given->view)
        return *given->view;
    if (is_inline(given->argument))
        return elements_parse(&call->memory, given->argument, parameter->dtype, parameter->name);
    return read_tensor_file(call, given->argument, parameter->name);
}
