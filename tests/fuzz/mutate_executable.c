/* Changes to a .tvmb file, which leave its checksums right. A file that loads is changed as an
 * image and written again, so that most changes reach the VM and the kernels. */
#include "kernels/base/view.h"
#include "loader/container.h"
#include "loader/reader.h"
#include "tests/fuzz/mutation.h"

#include <stdlib.h>
#include <string.h>

/* A loaded image is a private copy, which is const only to keep the VM from changing it. */
#define ANY_OF(type, items, count) ((type *)&(items)[random_below(random, (count))])

static bool succeeds(tvmb_status status)
{
    tvmb_status_free(status);
    return !status;
}

static void change(uint64_t *random, int64_t *number)
{
    *number = changed_number(random, *number);
}

static void change_list(uint64_t *random, int_list *list)
{
    if (list->count > 0 && random_below(random, 4))
        change(random, ANY_OF(int64_t, list->at, (size_t)list->count));
    else if (list->count == TVMB_MAX_RANK || (list->count > 0 && random_below(random, 2)))
        list->at[--list->count] = 0;
    else
        list->at[list->count++] = odd_number(random);
}

static void change_step(uint64_t *random, program_step *step)
{
    size_t choice = random_below(random, 4);
    if (choice == 0)
        step->function = (uint8_t)random_below(random, FN_COUNT);
    else if (choice == 1)
        step->dtype = (uint8_t)(TVMB_BOOL + random_below(random, TVMB_F64));
    else if (choice == 2)
        step->operands[random_below(random, 3)] = (uint8_t)random_below(random, 8);
    else
        change(random, &step->value.i);
}

static void change_attribute(uint64_t *random, const image_kernel *kernel)
{
    size_t count = 0;
    while (kernel->op->schema[count].name)
        count++;
    const attribute_info *field = &kernel->op->schema[random_below(random, count)];
    void *value = (char *)kernel->attributes + field->offset;
    const program *code = value;
    if (!field->name || (field->kind == ATTRIBUTE_PROGRAM && code->count == 0))
        return;
    if (field->kind == ATTRIBUTE_PROGRAM)
        change_step(random, ANY_OF(program_step, code->steps, (size_t)code->count));
    else if (field->kind == ATTRIBUTE_INTS || field->kind == ATTRIBUTE_DIMS)
        change_list(random, value);
    else if (field->kind == ATTRIBUTE_FLOAT)
        *(double *)value = odd_float(random);
    else
        change(random, value);
}

/* Gives an operand the value of another of its kind, which the verifier is likely to accept. */
static void change_operand(uint64_t *random, const image_function *function)
{
    uint32_t *code = (uint32_t *)function->code;
    size_t chosen = random_below(random, function->code_size);
    uint32_t examples[REGISTER_KINDS + 1] = {0};
    size_t seen[REGISTER_KINDS + 1] = {0};
    register_kind kind = REGISTER_KINDS;
    for (size_t offset = 0; offset < function->code_size;) {
        operand_cursor cursor = operands_of(code + offset, function->code_size - offset);
        while (operand_next(&cursor)) {
            register_kind own = operand_role_of(cursor.letter).kind;
            if (random_below(random, ++seen[own]) == 0)
                examples[own] = code[offset + cursor.at];
            kind = offset + cursor.at == chosen ? own : kind;
        }
        offset += cursor.at;
    }
    if (kind == REGISTER_KINDS || random_below(random, 4) == 0)
        code[chosen] = (uint32_t)changed_number(random, code[chosen]);
    else
        code[chosen] = examples[kind];
}

/* A size that changes wherever it occurs keeps most calls consistent. */
static void change_size(uint64_t *random, const image_function *function, bool everywhere)
{
    int64_t *size =
        ANY_OF(int64_t, function->integers, function->constant_counts[REGISTER_INTEGER]);
    int64_t old = *size;
    change(random, size);
    const tvmb_parameter *sides[] = {function->inputs, function->outputs};
    const size_t counts[] = {function->input_count, function->output_count};
    for (size_t side = 0; side < 2 && everywhere && old >= 0 && *size >= 0; side++) {
        for (size_t i = 0; i < counts[side] * TVMB_MAX_RANK; i++) {
            int64_t *own = (int64_t *)&sides[side][i / TVMB_MAX_RANK].shape[i % TVMB_MAX_RANK];
            *own = *own == old ? *size : *own;
        }
    }
}

static void change_image(uint64_t *random, const image *content)
{
    const image_function *function =
        ANY_OF(image_function, content->functions, content->function_count);
    size_t choice = random_below(random, 8);
    if (choice < 2 && content->kernel_count)
        change_attribute(random, ANY_OF(image_kernel, content->kernels, content->kernel_count));
    else if (choice < 5 && function->constant_counts[REGISTER_INTEGER])
        change_size(random, function, choice == 4);
    else
        change_operand(random, function);
}

static void adopt(mutation *file, uint8_t *bytes, size_t size)
{
    if (size <= file->capacity)
        memcpy(file->bytes, bytes, file->size = size);
    free(bytes);
}

static bool rewrite_image(mutation *file, byte_span aligned)
{
    static tvmb_registry *registry;
    loaded_image loaded;
    if ((!registry && !succeeds(tvmb_registry_create(&registry))) ||
        !succeeds(image_read(aligned, registry, false, &loaded)))
        return false;
    for (size_t left = 1 + random_below(&file->random, 2); left && loaded.content.function_count;
         left--)
        change_image(&file->random, &loaded.content);
    uint8_t *bytes;
    size_t size;
    if (succeeds(image_write(&loaded.content, &bytes, &size)))
        adopt(file, bytes, size);
    image_free(&loaded);
    return true;
}

static bool rewrite_section(mutation *file, byte_span aligned)
{
    byte_span sections[SECTION_TYPES];
    if (!succeeds(container_open(aligned, false, sections)))
        return false;
    /* The file's own bytes are free to hold the section while it changes. */
    byte_span *chosen = &sections[random_below(&file->random, SECTION_TYPES)];
    mutation part = *file;
    memcpy(part.bytes, chosen->data, part.size = chosen->size);
    mutate_numbers(&part);
    *chosen = (byte_span){part.bytes, part.size};

    size_t sizes[SECTION_TYPES];
    for (int type = 0; type < SECTION_TYPES; type++)
        sizes[type] = sections[type].size;
    container made;
    if (!succeeds(container_create(sizes, &made)))
        return true;
    for (int type = 0; type < SECTION_TYPES; type++)
        memcpy(made.sections[type], sections[type].data, sizes[type]);
    container_seal(&made);
    adopt(file, made.bytes, made.size);
    return true;
}

static void change_table(mutation *file)
{
    file_header header;
    size_t table_size = SECTION_TYPES * sizeof(section_entry);
    if (file->size < sizeof header + table_size) {
        file->size = file->scramble(file->bytes, file->size, file->capacity);
        return;
    }
    file->scramble(file->bytes, sizeof header + table_size, sizeof header + table_size);
    memcpy(&header, file->bytes, sizeof header);
    header.checksum = checksum_of(file->bytes + sizeof header, table_size);
    memcpy(file->bytes, &header, sizeof header);
}

void mutate_executable(mutation *file)
{
    void *copy;
    if (posix_memalign(&copy, TENSOR_ALIGNMENT, file->size + 1))
        return;
    byte_span aligned = {memcpy(copy, file->bytes, file->size), file->size};
    size_t choice = random_below(&file->random, 64);
    if (!(choice >= 20 && rewrite_image(file, aligned)) &&
        !(choice > 0 && rewrite_section(file, aligned)))
        change_table(file);
    free(copy);
}
