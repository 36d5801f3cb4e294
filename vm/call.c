/* Kernel calls. Each `call` instruction keeps the plans for the last few kinds of operands that it
 * met, in one allocation made when it first runs. */
#include "kernels/base/hash.h"
#include "kernels/base/integer.h"
#include "vm/machine.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Enough for a prefill and a decode step, or a few batch sizes. Shapes that vary more than
     * this rarely come again, and a longer search would only slow their misses. */
    SITE_ENTRIES = 4,
    KEY_WORDS_PER_OPERAND = 1 + 2 * TVMB_MAX_RANK,
    CACHE_LINE = 64,
};

typedef struct cache_entry {
    bool valid;
    int64_t *key;     /* the dims; then each operand's kind, and its size and stride by axis */
    void *attributes; /* with this entry's dims; NULL if the call has none */
    dispatch ready;   /* not prepared if every output is empty */
    uint64_t hash;    /* of the site and the key, for a stream */
} cache_entry;

struct call_site {
    cache_entry *recent;
    const image_kernel *kernel;
    call_operands operands;
    uint32_t source;      /* among the strings */
    uint32_t instruction; /* its offset in the code */
    int next_victim;
    cache_entry entries[SITE_ENTRIES];
    const tvmb_view *views[]; /* of the input registers, then of the outputs */
};

/* ---- Making a site ---- */

static size_t whole_lines(size_t size)
{
    return (size_t)int_round_up((int64_t)size, CACHE_LINE);
}

static call_site *create_site(const tvmb_vm *vm, const frame *current, const uint32_t *instruction)
{
    const image_kernel *kernel = &vm->content->kernels[instruction[1]];
    call_operands operands = call_operands_of(instruction);
    size_t view_count = operands.input_count + operands.output_count;

    size_t head = whole_lines(sizeof(call_site) + view_count * sizeof(tvmb_view *));
    size_t key =
        whole_lines((operands.dim_count + view_count * KEY_WORDS_PER_OPERAND) * sizeof(int64_t));
    size_t attributes = operands.dim_count ? whole_lines(kernel->op->attributes_size) : 0;
    size_t plan = whole_lines(registry_plan_size(executable_registry(vm->executable), kernel->op));
    size_t entry_size = key + attributes + plan;
    void *memory;
    if (posix_memalign(&memory, CACHE_LINE, head + SITE_ENTRIES * entry_size))
        return NULL;

    call_site *site = memory;
    *site = (call_site){site->entries, kernel, operands, instruction[operands.length - 1],
                        (uint32_t)(instruction - current->function->code)};
    for (uint32_t i = 0; i < operands.input_count; i++)
        site->views[i] = &current->tensors[operands.inputs[i]].view;
    for (uint32_t i = 0; i < operands.output_count; i++)
        site->views[operands.input_count + i] = &current->tensors[operands.outputs[i]].view;

    for (int i = 0; i < SITE_ENTRIES; i++) {
        cache_entry *entry = &site->entries[i];
        char *room = (char *)memory + head + i * entry_size;
        entry->key = (int64_t *)room;
        entry->attributes = attributes ? room + key : NULL;
        entry->ready.plan = room + key + attributes;
        entry->ready.call = (tvmb_call){
            .attributes = attributes ? entry->attributes : kernel->attributes,
            .inputs = site->views,
            .outputs = site->views + operands.input_count,
            .input_count = (int)operands.input_count,
            .output_count = (int)operands.output_count,
            .op = kernel->op,
        };
    }
    return site;
}

void call_site_free(call_site *site)
{
    for (int i = 0; site && i < SITE_ENTRIES; i++)
        dispatch_free(&site->entries[i].ready);
    free(site);
}

tvmb_status call_site_prepare(tvmb_vm *vm, call_site *site)
{
    bool adapts = false;
    for (int i = 0; site && i < SITE_ENTRIES; i++)
        adapts |= site->entries[i].ready.adapter != NULL;
    for (int i = 0; adapts && i < SITE_ENTRIES; i++)
        TRY(dispatch_make_adapter(vm, &site->entries[i].ready));
    return NULL;
}

/* ---- Keys ---- */

static inline int64_t kind_of(const tvmb_view *view)
{
    return view->dtype | view->rank << 8 | (int64_t)view->layout << 16;
}

static inline bool key_matches(const call_site *site, const cache_entry *entry,
                               const scalar *integers)
{
    if (!entry->valid)
        return false;
    const int64_t *key = entry->key;
    for (uint32_t i = 0; i < site->operands.dim_count; i++) {
        if (*key++ != integers[site->operands.dims[i]].i)
            return false;
    }
    for (int i = 0; i < entry->ready.call.input_count + entry->ready.call.output_count; i++) {
        const tvmb_view *view = site->views[i];
        if (*key++ != kind_of(view))
            return false;
        for (int axis = 0; axis < view->rank; axis++, key += 2) {
            if (key[0] != view->shape[axis] || key[1] != view->strides[axis])
                return false;
        }
    }
    return true;
}

/* Returns the key's size in bytes. */
static size_t record_key(const call_site *site, cache_entry *entry, const scalar *integers)
{
    int64_t *key = entry->key;
    for (uint32_t i = 0; i < site->operands.dim_count; i++)
        *key++ = integers[site->operands.dims[i]].i;
    for (int i = 0; i < entry->ready.call.input_count + entry->ready.call.output_count; i++) {
        const tvmb_view *view = site->views[i];
        *key++ = kind_of(view);
        for (int axis = 0; axis < view->rank; axis++) {
            *key++ = view->shape[axis];
            *key++ = view->strides[axis];
        }
    }
    return (size_t)(key - entry->key) * sizeof *key;
}

/* ---- Misses ---- */

static void patch_dims(const call_site *site, cache_entry *entry)
{
    const op_info *op = site->kernel->op;
    dim *slots[ATTRIBUTES_MAX_DIMS];
    memcpy(entry->attributes, site->kernel->attributes, op->attributes_size);
    attributes_find_dims(op->schema, entry->attributes, slots);
    for (uint32_t i = 0; i < site->operands.dim_count; i++)
        *slots[i] = entry->key[i];
}

static tvmb_status plan_entry(tvmb_vm *vm, const call_site *site, cache_entry *entry)
{
    tvmb_call *call = &entry->ready.call;
    call->threads = vm->context.threads;
    memset(call->knobs, 0, sizeof call->knobs);
    if (entry->attributes)
        patch_dims(site, entry);
    TRY(op_check_call(call));
    if (!call_has_work(call))
        return NULL;

    kernel_choice choice;
    TRY(dispatch_choose(vm, call, &choice));
    return dispatch_prepare(vm, &entry->ready, &choice);
}

/* Points `recent` at the entry for the present operands, which it makes if need be. */
static __attribute__((noinline)) tvmb_status find_entry(tvmb_vm *vm, call_site *site,
                                                        const scalar *integers)
{
    for (cache_entry *entry = site->entries; entry < site->entries + SITE_ENTRIES; entry++) {
        if (entry != site->recent && key_matches(site, entry, integers)) {
            site->recent = entry;
            return NULL;
        }
    }

    cache_entry *victim = &site->entries[site->next_victim];
    victim->valid = false;
    dispatch_reset(&victim->ready);
    size_t key_size = record_key(site, victim, integers);
    if (vm->space.stream)
        victim->hash = XXH3_64bits_withSeed(victim->key, key_size, (uintptr_t)site);
    TRY(plan_entry(vm, site, victim));
    victim->valid = true;
    site->recent = victim;
    site->next_victim = (site->next_victim + 1) % SITE_ENTRIES;
    return NULL;
}

/* ---- Running ---- */

static const char *source_of(const tvmb_vm *vm, const call_site *site)
{
    const char *source = vm->content->strings[site->source];
    return *source ? source : site->kernel->op->name;
}

static __attribute__((noinline)) tvmb_status run_indirectly(tvmb_vm *vm, const call_site *site,
                                                            dispatch *ready)
{
    device_stream *stream = vm->space.stream;
    if (stream)
        TRY(stream->methods->begin_call(stream, site->recent->hash, source_of(vm, site)));
    if (vm->tuner && !ready->fallback)
        return tuner_run(vm, ready);
    if (!vm->observer)
        return dispatch_run(vm, ready, NULL);
    return run_observed(vm, ready, source_of(vm, site), site->instruction);
}

static inline tvmb_status run_site(tvmb_vm *vm, const frame *current, call_site *site)
{
    if (!key_matches(site, site->recent, current->integers))
        TRY(find_entry(vm, site, current->integers));
    dispatch *ready = &site->recent->ready;
    if (!ready->implementation)
        return NULL;

    for (uint32_t i = 0; i < site->operands.output_count; i++) {
        if (!value_is_writable(&current->tensors[site->operands.outputs[i]]))
            return status_error(TVMB_INVALID_MODEL, "the output is a constant or an input");
    }
    TRY(reserve_scratch_for(vm, ready));
    if (!ready->is_direct || vm->observer || vm->tuner)
        return run_indirectly(vm, site, ready);
    return ready->implementation->run(&ready->call, ready->plan, &vm->context);
}

tvmb_status run_call(tvmb_vm *vm, frame *current, const uint32_t **instruction)
{
    const uint32_t *words = *instruction;
    call_site **slot = &current->sites[(size_t)(words - current->function->code) / SHORTEST_CALL];
    if (!*slot)
        *slot = create_site(vm, current, words);
    call_site *site = *slot;
    if (!site)
        return status_out_of_memory();

    *instruction += site->operands.length;
    tvmb_status status = run_site(vm, current, site);
    return status ? status_within(status, "%s", source_of(vm, site)) : NULL;
}
