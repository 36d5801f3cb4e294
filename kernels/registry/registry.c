/* The registry: each op's implementations by falling priority, and the devices that they run on. */
#include "kernels/registry/registry.h"

#include "kernels/registry/builtin.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEVICES = 16
};

/* Entries never move, so a listed implementation stays valid while others are added. */
typedef struct entry {
    struct entry *next;
    tvmb_implementation implementation;
} entry;

struct tvmb_registry {
    atomic_size_t references;
    tvmb_isa isa;
    entry *entries[OP_COUNT];
    int device_count;
    const device *devices[MAX_DEVICES];
};

static const char *device_name(const char *name)
{
    return name ? name : host_device.name;
}

static tvmb_status add_builtins(tvmb_registry *registry)
{
    TRY(usable_isa(&registry->isa));
    TRY(registry_add_device(registry, &host_device));
    for (size_t table = 0; builtin_tables[table]; table++) {
        for (size_t row = 0; builtin_tables[table][row]; row++)
            TRY(tvmb_registry_add(registry, builtin_tables[table][row]));
    }
    return NULL;
}

tvmb_status tvmb_registry_create(tvmb_registry **registry)
{
    if (!registry)
        return status_error(TVMB_INVALID_ARGUMENT, "there is nowhere to put the registry");
    *registry = NULL;
    tvmb_registry *made = calloc(1, sizeof *made);
    if (!made)
        return status_out_of_memory();
    atomic_init(&made->references, 1);

    tvmb_status status = add_builtins(made);
    if (status)
        tvmb_registry_release(made);
    else
        *registry = made;
    return status;
}

tvmb_status registry_acquire(tvmb_registry *given, tvmb_registry **registry)
{
    if (!given)
        return tvmb_registry_create(registry);
    atomic_fetch_add(&given->references, 1);
    *registry = given;
    return NULL;
}

void tvmb_registry_release(tvmb_registry *registry)
{
    if (!registry || atomic_fetch_sub(&registry->references, 1) > 1)
        return;
    for (op_id op = 0; op < OP_COUNT; op++) {
        while (registry->entries[op]) {
            entry *first = registry->entries[op];
            registry->entries[op] = first->next;
            free(first);
        }
    }
    free(registry);
}

static tvmb_status check_new(const tvmb_registry *registry, const tvmb_implementation *added,
                             op_id *op)
{
    if (!added->op || !added->name || !added->run)
        return status_error(TVMB_INVALID_ARGUMENT,
                            "an implementation needs `op`, `name` and `run`");
    *op = op_from_name(added->op);
    if (*op == OP_COUNT)
        return status_error(TVMB_NOT_FOUND, "there is no op \"%s\" for \"%s\" to implement",
                            added->op, added->name);
    for (const entry *old = registry->entries[*op]; old; old = old->next) {
        if (strcmp(old->implementation.name, added->name) == 0 &&
            strcmp(device_name(old->implementation.device), device_name(added->device)) == 0)
            return status_error(TVMB_INVALID_ARGUMENT, "%s already has an implementation \"%s\"",
                                added->op, added->name);
    }
    return NULL;
}

tvmb_status tvmb_registry_add(tvmb_registry *registry, const tvmb_implementation *implementation)
{
    if (!registry)
        return status_error(TVMB_INVALID_ARGUMENT, "there is no registry to add to");
    tvmb_implementation copy;
    op_id op = OP_COUNT;
    TRY(options_read(&copy, sizeof copy, implementation));
    TRY(check_new(registry, &copy, &op));
    copy.size = sizeof copy;

    entry *added = malloc(sizeof *added);
    if (!added)
        return status_out_of_memory();
    entry **link = &registry->entries[op];
    while (*link && (*link)->implementation.priority >= copy.priority)
        link = &(*link)->next;
    *added = (entry){*link, copy};
    *link = added;
    return NULL;
}

const tvmb_implementation *tvmb_registry_implementation(const tvmb_registry *registry, size_t index)
{
    for (op_id op = 0; registry && op < OP_COUNT; op++) {
        for (const entry *listed = registry->entries[op]; listed; listed = listed->next) {
            if (index-- == 0)
                return &listed->implementation;
        }
    }
    return NULL;
}

static const device *device_named(const tvmb_registry *registry, const char *name)
{
    for (int i = 0; i < registry->device_count; i++) {
        if (strcmp(registry->devices[i]->name, device_name(name)) == 0)
            return registry->devices[i];
    }
    return NULL;
}

bool tvmb_registry_is_available(const tvmb_registry *registry,
                                const tvmb_implementation *implementation)
{
    return registry && implementation && implementation->isa <= registry->isa &&
           device_named(registry, implementation->device);
}

tvmb_status registry_add_device(tvmb_registry *registry, const device *added)
{
    if (device_named(registry, added->name))
        return status_error(TVMB_INVALID_ARGUMENT, "there is already a device \"%s\"", added->name);
    if (registry->device_count == MAX_DEVICES)
        return status_error(TVMB_UNSUPPORTED, "a registry holds at most %d devices", MAX_DEVICES);
    registry->devices[registry->device_count++] = added;
    return NULL;
}

tvmb_status registry_find_device(const tvmb_registry *registry, const char *name,
                                 const device **found)
{
    *found = device_named(registry, name);
    if (*found)
        return NULL;

    text message = {0};
    text_append(&message, "there is no device ");
    text_append_quoted(&message, name);
    for (int i = 0; i < registry->device_count; i++)
        text_append(&message, "%s%s", i ? ", " : "; the devices are: ", registry->devices[i]->name);
    char *string = NULL;
    TRY(text_finish(&message, &string));
    tvmb_status status = status_error(TVMB_NOT_FOUND, "%s", string);
    free(string);
    return status;
}

bool implementation_takes(const tvmb_implementation *implementation, const tvmb_call *call)
{
    for (int i = 0; i < call->input_count; i++) {
        tvmb_layout layout = call->inputs[i]->layout;
        if (layout != TVMB_LAYOUT_STRIDED && !(implementation->layouts >> layout & 1))
            return false;
    }
    return !implementation->supports || implementation->supports(call);
}

tvmb_status registry_choose(const tvmb_registry *registry, op_id op, const device *target,
                            const tvmb_call *call, const tvmb_implementation **chosen)
{
    for (const entry *listed = registry->entries[op]; listed; listed = listed->next) {
        const tvmb_implementation *candidate = &listed->implementation;
        const char *runs_on = device_name(candidate->device);
        if (candidate->isa <= registry->isa &&
            (runs_on == target->name || strcmp(runs_on, target->name) == 0) &&
            implementation_takes(candidate, call)) {
            *chosen = candidate;
            return NULL;
        }
    }
    return status_error(TVMB_UNSUPPORTED, "device \"%s\" has no kernel for this %s of %s",
                        target->name, op_table[op].name, tvmb_dtype_name(call->outputs[0]->dtype));
}

size_t registry_plan_size(const tvmb_registry *registry, op_id op)
{
    size_t largest = 0;
    for (const entry *listed = registry->entries[op]; listed; listed = listed->next) {
        if (listed->implementation.plan_size > largest)
            largest = listed->implementation.plan_size;
    }
    return largest;
}
