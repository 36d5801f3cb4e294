/* The opcode table as data, and the walk over an instruction's operands. */
#include "loader/opcodes.h"

const opcode_info opcode_table[OPCODE_COUNT] = {
#define X(number, ID, name, operands, meaning) [number] = {#name, operands},
    OPCODES(X)
#undef X
};

operand_role operand_role_of(char letter)
{
    switch (letter) {
    case 'i':
        return (operand_role){REGISTER_INTEGER, .reads = true};
    case 'f':
        return (operand_role){REGISTER_FLOAT, .reads = true};
    case 't':
        return (operand_role){REGISTER_TENSOR, .reads = true};
    case 'l':
        return (operand_role){REGISTER_LIST, .reads = true};
    case 'I':
        return (operand_role){REGISTER_INTEGER, .writes = true};
    case 'F':
        return (operand_role){REGISTER_FLOAT, .writes = true};
    case 'T':
        return (operand_role){REGISTER_TENSOR, .writes = true};
    case 'L':
        return (operand_role){REGISTER_LIST, .writes = true};
    case 'u':
        return (operand_role){REGISTER_TENSOR, .reads = true, .writes = true};
    case 'v':
        return (operand_role){REGISTER_LIST, .reads = true, .writes = true};
    case 'x':
        return (operand_role){REGISTER_TENSOR, .reads = true, .clears = true};
    case 'y':
        return (operand_role){REGISTER_LIST, .reads = true, .clears = true};
    default:
        return (operand_role){REGISTER_KINDS};
    }
}

operand_cursor operands_of(const uint32_t *instruction, size_t size)
{
    bool known = size > 0 && instruction[0] < OPCODE_COUNT;
    return (operand_cursor){
        .malformed = !known,
        .code = instruction,
        .size = size,
        .letters = known ? opcode_table[instruction[0]].operands : "",
    };
}

bool operand_next(operand_cursor *cursor)
{
    cursor->at++;
    if (!cursor->repeats && !*cursor->letters)
        return false;
    if (cursor->at >= cursor->size) {
        cursor->malformed = true;
        return false;
    }

    if (cursor->repeats) {
        cursor->repeats--;
        cursor->letter = cursor->letters[-1];
        return true;
    }
    cursor->letter = *cursor->letters++;
    if (cursor->letter == '*') {
        cursor->repeats = cursor->code[cursor->at];
        cursor->letters++;
    }
    return true;
}
