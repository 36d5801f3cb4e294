/* Gathering instructions, virtual registers and constants. */
#include "compiler/codegen/assembly.h"

assembly assembly_start(arena *memory)
{
    assembly code = {memory};
    ARRAY_PUSH(memory, code.registers, (register_info){REGISTER_KINDS});
    assembly_open(&code);
    return code;
}

reg assembly_register(assembly *code, register_kind kind, bool counted)
{
    ARRAY_PUSH(code->memory, code->registers, (register_info){kind, counted});
    return (reg)code->registers.count - 1;
}

/* Finds the constant's register, and says whether the caller must add it as number `count`. */
static bool is_new_constant(assembly *code, register_kind kind, int64_t bits, size_t count,
                            reg *found)
{
    int64_t key[] = {kind, bits};
    table_value *known = table_put(code->memory, &code->constants, key, sizeof key);
    bool is_new = !known->number;
    if (is_new)
        known->number = (int64_t)(REG_CONSTANT | count);
    *found = (reg)known->number;
    return is_new;
}

reg assembly_integer(assembly *code, int64_t number)
{
    reg found;
    if (is_new_constant(code, REGISTER_INTEGER, number, code->integers.count, &found))
        ARRAY_PUSH(code->memory, code->integers, number);
    return found;
}

reg assembly_float(assembly *code, double number)
{
    reg found;
    if (is_new_constant(code, REGISTER_FLOAT, (scalar){.f = number}.i, code->floats.count, &found))
        ARRAY_PUSH(code->memory, code->floats, number);
    return found;
}

reg assembly_tensor(assembly *code, uint32_t constant)
{
    reg found;
    if (is_new_constant(code, REGISTER_TENSOR, constant, code->tensors.count, &found))
        ARRAY_PUSH(code->memory, code->tensors, constant);
    return found;
}

int assembly_depth(const assembly *code)
{
    return (int)code->open.count - 1;
}

void assembly_open(assembly *code)
{
    ARRAY_PUSH(code->memory, code->open, (instruction_list){0});
}

static void append(instruction_list *list, instruction_list tail)
{
    if (!tail.first)
        return;
    *(list->last ? &list->last->next : &list->first) = tail.first;
    list->last = tail.last;
}

void assembly_close(assembly *code)
{
    instruction_list inner = code->open.at[--code->open.count];
    append(&code->open.at[assembly_depth(code)], inner);
}

instruction *instruction_new(arena *memory, const uint32_t *words, size_t size)
{
    instruction *made = ARENA_NEW(memory, instruction, 1);
    made->words = arena_copy(memory, words, size * sizeof *words);
    made->size = (uint32_t)size;
    return made;
}

void assembly_add(assembly *code, int depth, const uint32_t *words, size_t size)
{
    instruction *added = instruction_new(code->memory, words, size);
    append(&code->open.at[depth], (instruction_list){added, added});
}

void assembly_label(assembly *code, uint32_t label)
{
    assembly_add(code, assembly_depth(code), NULL, 0);
    code->open.at[assembly_depth(code)].last->label = label;
}
