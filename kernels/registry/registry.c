/* The registry: its ops, their implementations by falling priority, and the devices they run on. */
#include "kernels/registry/registry.h"

#include "kernels/cuda/backend.h"
#include "kernels/registry/builtin.h"
#include "kernels/registry/custom_op.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEVICES = 16
};

typedef struct added_op {
    custom_op *op;
    const listed_kernel *kernels;
} added_op;

struct tvmb_registry {
    atomic_size_t references;
    tvmb_isa isa;
    const listed_kernel *kernels[OP_COUNT];
    added_op *added;
    int added_count;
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
    for (size_t table = 0; builtin_tables[table]; table++) {
        for (size_t row = 0; builtin_tables[table][row]; row++)
            TRY(registry_add_native(registry, builtin_tables[table][row]));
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

static void free_kernels(const listed_kernel *kernel)
{
    for (const listed_kernel *next; kernel; kernel = next) {
        next = kernel->next;
        free((void *)kernel);
    }
}

void tvmb_registry_release(tvmb_registry *registry)
{
    if (!registry || atomic_fetch_sub(&registry->references, 1) > 1)
        return;
    for (op_id op = 0; op < OP_COUNT; op++)
        free_kernels(registry->kernels[op]);
    for (int i = 0; i < registry->added_count; i++) {
        free_kernels(registry->added[i].kernels);
        free(registry->added[i].op);
    }
    free(registry->added);
    free(registry);
}

/* ---- Ops ---- */

const op_info *registry_op(const tvmb_registry *registry, int index)
{
    if (index < 0 || index >= OP_COUNT + registry->added_count)
        return NULL;
    return index < OP_COUNT ? &op_table[index] : &registry->added[index - OP_COUNT].op->info;
}

/* Each op's versions are kept in no order, so this says whether one beats the best so far. */
static bool is_newer(const tvmb_registry *registry, int added, int best)
{
    return best < 0 || registry->added[added].op->definition.version >
                           registry->added[best - OP_COUNT].op->definition.version;
}

int registry_find_op(const tvmb_registry *registry, const char *name)
{
    op_id builtin = op_from_name(name);
    int best = builtin < OP_COUNT ? (int)builtin : -1;
    size_t length = strlen(name);
    for (int i = 0; i < registry->added_count; i++) {
        const char *full = registry->added[i].op->name;
        if (strncmp(full, name, length) == 0 && (!full[length] || full[length] == '@') &&
            is_newer(registry, i, best))
            best = OP_COUNT + i;
    }
    return best;
}

int registry_find_custom_op(const tvmb_registry *registry, const char *domain, const char *name,
                            int64_t newest_version)
{
    int best = -1;
    for (int i = 0; i < registry->added_count; i++) {
        const tvmb_op_definition *op = &registry->added[i].op->definition;
        if (strcmp(op->domain, domain) == 0 && strcmp(op->name, name) == 0 &&
            op->version <= newest_version && is_newer(registry, i, best))
            best = OP_COUNT + i;
    }
    return best;
}

static tvmb_status append_op(tvmb_registry *registry, custom_op *op)
{
    if (registry_find_op(registry, op->name) >= 0)
        return status_error(TVMB_INVALID_ARGUMENT, "there is already an op \"%s\"", op->name);
    added_op *added = realloc(registry->added, (size_t)(registry->added_count + 1) * sizeof *added);
    if (!added)
        return status_out_of_memory();
    registry->added = added;
    added[registry->added_count++] = (added_op){op};
    return NULL;
}

tvmb_status tvmb_registry_add_op(tvmb_registry *registry, const tvmb_op_definition *definition)
{
    if (!registry)
        return status_error(TVMB_INVALID_ARGUMENT, "there is no registry to add to");
    custom_op *op = NULL;
    TRY(custom_op_create(definition, &op));
    tvmb_status status = append_op(registry, op);
    if (status)
        free(op);
    return status;
}

/* ---- Implementations ---- */

static const listed_kernel *const *list_of(const tvmb_registry *registry, const op_info *op)
{
    for (int i = 0; i < registry->added_count; i++) {
        if (&registry->added[i].op->info == op)
            return &registry->added[i].kernels;
    }
    return &registry->kernels[op - op_table];
}

const listed_kernel *registry_kernels(const tvmb_registry *registry, const op_info *op)
{
    return *list_of(registry, op);
}

static tvmb_status check_new(const tvmb_registry *registry, const tvmb_implementation *added,
                             const op_info *op)
{
    if ((unsigned)added->isa >= ISA_COUNT)
        return status_error(TVMB_UNSUPPORTED, "\"%s\" needs instruction set %d, which is unknown",
                            added->name, (int)added->isa);
    for (int i = 0; i < TVMB_MAX_KNOBS; i++) {
        if (added->knobs[i].name && !added->knobs[i].values)
            return status_error(TVMB_INVALID_ARGUMENT, "the knob \"%s\" needs values",
                                added->knobs[i].name);
    }
    for (const listed_kernel *old = registry_kernels(registry, op); old; old = old->next) {
        if (strcmp(old->implementation.name, added->name) == 0 &&
            strcmp(device_name(old->implementation.device), device_name(added->device)) == 0)
            return status_error(TVMB_INVALID_ARGUMENT, "%s already has an implementation \"%s\"",
                                added->op, added->name);
    }
    return NULL;
}

static tvmb_status add_kernel(tvmb_registry *registry, const tvmb_implementation *implementation,
                              bool runs_programs)
{
    if (!registry)
        return status_error(TVMB_INVALID_ARGUMENT, "there is no registry to add to");
    tvmb_implementation copy;
    TRY(options_read(&copy, sizeof copy, implementation));
    if (!copy.op || !copy.name || !copy.run)
        return status_error(TVMB_INVALID_ARGUMENT,
                            "an implementation needs `op`, `name` and `run`");
    const op_info *op = registry_op(registry, registry_find_op(registry, copy.op));
    if (!op)
        return status_error(TVMB_NOT_FOUND, "there is no op \"%s\" for \"%s\" to implement",
                            copy.op, copy.name);
    TRY(check_new(registry, &copy, op));
    copy.size = sizeof copy;
    copy.op = op->name;

    listed_kernel *added = malloc(sizeof *added);
    if (!added)
        return status_out_of_memory();
    const listed_kernel *const *link = list_of(registry, op);
    while (*link && (*link)->implementation.priority >= copy.priority)
        link = &(*link)->next;
    *added = (listed_kernel){copy, runs_programs, *link};
    *(const listed_kernel **)link = added;
    return NULL;
}

tvmb_status tvmb_registry_add_implementation(tvmb_registry *registry,
                                             const tvmb_implementation *implementation)
{
    return add_kernel(registry, implementation, false);
}

tvmb_status registry_add_native(tvmb_registry *registry, const tvmb_implementation *implementation)
{
    return add_kernel(registry, implementation, true);
}

const tvmb_implementation *tvmb_registry_implementation(const tvmb_registry *registry, size_t index)
{
    const op_info *op;
    for (int i = 0; registry && (op = registry_op(registry, i)); i++) {
        for (const listed_kernel *one = registry_kernels(registry, op); one; one = one->next) {
            if (index-- == 0)
                return &one->implementation;
        }
    }
    return NULL;
}

size_t registry_plan_size(const tvmb_registry *registry, const op_info *op)
{
    size_t largest = 0;
    for (const listed_kernel *one = registry_kernels(registry, op); one; one = one->next) {
        if (one->implementation.plan_size > largest)
            largest = one->implementation.plan_size;
    }
    return largest;
}

/* ---- Devices ---- */

/* Whether an implementation for "cuda" runs on "cuda:1". */
static bool is_of_kind(const char *name, const char *kind)
{
    size_t length = name == kind ? 0 : strlen(kind);
    return name == kind ||
           (strncmp(name, kind, length) == 0 && (!name[length] || name[length] == ':'));
}

bool registry_offers(const tvmb_registry *registry, const listed_kernel *kernel,
                     const device *target)
{
    return isa_includes(registry->isa, kernel->implementation.isa) &&
           is_of_kind(target->name, device_name(kernel->implementation.device));
}

bool registry_implements(const tvmb_registry *registry, const op_info *op, const char *target)
{
    device named = {device_name(target)};
    for (const listed_kernel *one = registry_kernels(registry, op); one; one = one->next) {
        if (registry_offers(registry, one, &named))
            return true;
    }
    return false;
}

static const device *device_named(const tvmb_registry *registry, const char *name)
{
    if (strcmp(device_name(name), host_device.name) == 0)
        return &host_device;
    for (int i = 0; registry && i < registry->device_count; i++) {
        if (strcmp(registry->devices[i]->name, name) == 0)
            return registry->devices[i];
    }
    return NULL;
}

bool tvmb_registry_is_available(const tvmb_registry *registry,
                                const tvmb_implementation *implementation)
{
    if (!registry || !implementation || !isa_includes(registry->isa, implementation->isa))
        return false;
    if (gpu_ordinal(implementation->device) < 0)
        return device_named(registry, implementation->device) != NULL;
    int count;
    tvmb_status_free(cuda_count_devices(&count));
    return gpu_ordinal(implementation->device) < count;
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
    if (gpu_ordinal(name) >= 0)
        return cuda_find_device(gpu_ordinal(name), found);

    text message = {0};
    text_append(&message, "there is no device ");
    text_append_quoted(&message, name);
    text_append(&message, "; the devices are: %s", host_device.name);
    for (int i = 0; registry && i < registry->device_count; i++)
        text_append(&message, ", %s", registry->devices[i]->name);
    text_append(&message, ", cuda, cuda:N");
    return text_to_error(&message, TVMB_NOT_FOUND);
}
