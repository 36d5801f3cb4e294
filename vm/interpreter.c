/* The interpreter. The verifier has checked every register, index and jump, so an instruction
 * checks only what depends on values. */
#include "kernels/base/integer.h"
#include "loader/verifier.h"
#include "vm/machine.h"

#include <inttypes.h>

/* The register that operand `n` names, counting from 1 after the opcode. */
#define INTEGER(n) (integers[pc[n]].i)
#define FLOAT(n) (floats[pc[n]].f)
#define TENSOR(n) (&tensors[pc[n]])
#define LIST(n) (current->lists[pc[n]])
#define TYPE(n) ((type_operands){integers, pc + (n)})
#define DTYPE(n) ((tvmb_dtype)pc[n])

/* Goes on to the next instruction, which is `length` words on. */
#define NEXT(length)         \
    do {                     \
        pc += (length);      \
        goto *handlers[*pc]; \
    } while (0)

/* Whatever can take long asks whether to stop, and so do built-in kernels of over a few
 * microseconds. The rest may take less than the ten nanoseconds of the clock, so it is asked once
 * loops have gone back over this many words of code, or after 32 kernels. */
#define WORDS_PER_QUESTION 8192
#define WORDS_PER_KERNEL (WORDS_PER_QUESTION / 32)

#define SPEND(words)                         \
    do {                                     \
        if ((words_left -= (words)) < 0) {   \
            words_left = WORDS_PER_QUESTION; \
            STOP_IF_ASKED();                 \
        }                                    \
    } while (0)

#define JUMP(distance)                           \
    do {                                         \
        int32_t distance_ = (int32_t)(distance); \
        if (distance_ <= 0)                      \
            SPEND(INT64_C(1) - distance_);       \
        NEXT(distance_);                         \
    } while (0)

#define ATTEMPT(call)                                                                      \
    do {                                                                                   \
        tvmb_status fault_ = (call);                                                       \
        if (fault_)                                                                        \
            return status_at_instruction(fault_, function, (size_t)(pc - function->code)); \
    } while (0)

#define STOP_IF_ASKED()                   \
    do {                                  \
        if (must_stop(&vm->stop))         \
            return stop_error(&vm->stop); \
    } while (0)

static inline int64_t *usual_size(const frame *current, const uint32_t *pc)
{
    int64_t *sizes = current->usual_sizes;
    return sizes ? &sizes[(pc - current->function->code) / SHORTEST_TAKER] : NULL;
}

static tvmb_status failed_check(const tvmb_vm *vm, const uint32_t *pc, const scalar *integers)
{
    const char *relation = *pc == OPCODE_CHECK_AT_MOST ? "exceeds" : "against";
    return status_error(TVMB_INVALID_ARGUMENT, "%s (%" PRId64 " %s %" PRId64 ")",
                        vm->content->strings[pc[3]], INTEGER(1), relation, INTEGER(2));
}

static inline tvmb_status call_unless_stopped(tvmb_vm *vm, frame *current, const uint32_t **pc)
{
    tvmb_status status = run_call(vm, current, pc);
    if (!stop_is_known(&vm->stop))
        return status;
    /* Tasks may have been skipped, so neither the outputs nor an error can be believed. */
    tvmb_status_free(status);
    return stop_error(&vm->stop);
}

static tvmb_status read_dimension(const tensor_value *value, uint32_t axis, int64_t *size)
{
    if (axis >= (uint32_t)value->view.rank)
        return status_error(TVMB_INVALID_MODEL, "the tensor has no axis %u", axis);
    *size = value->view.shape[axis];
    return NULL;
}

static void take_list(tensor_list **to, tensor_list **from, memory_pool *pool)
{
    tensor_list *emptied = *to;
    if (emptied == *from)
        return;
    list_clear(emptied, pool);
    *to = *from;
    *from = emptied;
}

/* One function, so that each handler ends in an indirect jump of its own, which the CPU predicts
 * apart from the others. */
tvmb_status interpret(tvmb_vm *vm, frame *current)
{
    static const void *const handlers[OPCODE_COUNT] = {
#define X(number, ID, name, operands, meaning) [number] = &&do_##name,
        OPCODES(X)
#undef X
    };
    const image_function *function = current->function;
    scalar *const integers = current->integers;
    scalar *const floats = current->floats;
    tensor_value *const tensors = current->tensors;
    const workspace *const space = &vm->space;
    memory_pool *const pool = space->pool;
    const uint32_t *pc = function->code;
    int64_t words_left = WORDS_PER_QUESTION;
    NEXT(0);

do_return:
    return deliver_results(current, pc + 2, space);
do_jump:
    JUMP(pc[1]);
do_jump_if:
    if (INTEGER(1))
        JUMP(pc[2]);
    NEXT(3);
do_jump_unless:
    if (!INTEGER(1))
        JUMP(pc[2]);
    NEXT(3);
do_count_up : {
    int64_t limit = INTEGER(3);
    if ((INTEGER(1) = int_add(INTEGER(2), 1)) < limit)
        JUMP(pc[4]);
    NEXT(5);
}
do_call : {
    const uint32_t *after = pc; /* a copy, so that `pc` can stay in a register */
    TRY(call_unless_stopped(vm, current, &after));
    SPEND(WORDS_PER_KERNEL);
    NEXT(after - pc);
}
do_callback:
    TRY(run_callback(vm, current, pc + 2, &INTEGER(1)));
    STOP_IF_ASKED();
    NEXT(4 + pc[3]);
do_check_equal:
    if (INTEGER(1) != INTEGER(2))
        return failed_check(vm, pc, integers);
    NEXT(4);
do_check_at_most:
    if (INTEGER(1) > INTEGER(2))
        return failed_check(vm, pc, integers);
    NEXT(4);
do_check_broadcasts:
    if (INTEGER(1) != INTEGER(2) && INTEGER(1) != 1 && INTEGER(2) != 1)
        return failed_check(vm, pc, integers);
    NEXT(4);

do_imove:
    INTEGER(1) = INTEGER(2);
    NEXT(3);
do_iadd:
    INTEGER(1) = int_add(INTEGER(2), INTEGER(3));
    NEXT(4);
do_isubtract:
    INTEGER(1) = int_subtract(INTEGER(2), INTEGER(3));
    NEXT(4);
do_imultiply:
    INTEGER(1) = int_multiply(INTEGER(2), INTEGER(3));
    NEXT(4);
do_idivide:
    INTEGER(1) = int_floor_divide(INTEGER(2), INTEGER(3));
    NEXT(4);
do_imodulo:
    INTEGER(1) = int_modulo(INTEGER(2), INTEGER(3));
    NEXT(4);
do_imin:
    INTEGER(1) = int_min(INTEGER(2), INTEGER(3));
    NEXT(4);
do_imax:
    INTEGER(1) = int_max(INTEGER(2), INTEGER(3));
    NEXT(4);
do_ibroadcast:
    INTEGER(1) = int_broadcast(INTEGER(2), INTEGER(3));
    NEXT(4);
do_iless:
    INTEGER(1) = INTEGER(2) < INTEGER(3);
    NEXT(4);
do_iequal:
    INTEGER(1) = INTEGER(2) == INTEGER(3);
    NEXT(4);
do_iselect:
    INTEGER(1) = INTEGER(2) ? INTEGER(3) : INTEGER(4);
    NEXT(5);
do_iwrap:
    INTEGER(1) = scalar_cast(integers[pc[2]], TVMB_I64, DTYPE(3)).i;
    NEXT(4);

do_fmove:
    FLOAT(1) = FLOAT(2);
    NEXT(3);
do_fadd:
    FLOAT(1) = FLOAT(2) + FLOAT(3);
    NEXT(4);
do_fsubtract:
    FLOAT(1) = FLOAT(2) - FLOAT(3);
    NEXT(4);
do_fmultiply:
    FLOAT(1) = FLOAT(2) * FLOAT(3);
    NEXT(4);
do_fdivide:
    FLOAT(1) = FLOAT(2) / FLOAT(3);
    NEXT(4);
do_fless:
    INTEGER(1) = FLOAT(2) < FLOAT(3);
    NEXT(4);
do_fequal:
    INTEGER(1) = FLOAT(2) == FLOAT(3);
    NEXT(4);
do_fselect:
    FLOAT(1) = INTEGER(2) ? FLOAT(3) : FLOAT(4);
    NEXT(5);
do_fround:
    FLOAT(1) = (float)FLOAT(2);
    NEXT(3);
do_float_of:
    FLOAT(1) = scalar_cast(integers[pc[2]], TVMB_I64, DTYPE(3)).f;
    NEXT(4);
do_integer_of:
    INTEGER(1) = scalar_cast(floats[pc[2]], TVMB_F64, DTYPE(3)).i;
    NEXT(4);

do_dimension:
    ATTEMPT(read_dimension(TENSOR(2), pc[3], &INTEGER(1)));
    NEXT(4);
do_iread:
    ATTEMPT(value_read(TENSOR(2), pc[3], false, space->queued, &integers[pc[1]]));
    NEXT(4);
do_fread:
    ATTEMPT(value_read(TENSOR(2), pc[3], true, space->queued, &floats[pc[1]]));
    NEXT(4);
do_iwrite:
    ATTEMPT(value_write(TENSOR(1), integers, pc + 2, false, space->queued));
    NEXT(3 + pc[2]);
do_fwrite:
    ATTEMPT(value_write(TENSOR(1), floats, pc + 2, true, space->queued));
    NEXT(3 + pc[2]);

do_reserve:
    ATTEMPT(reserve_segment(&vm->segments[pc[1]], INTEGER(2), pool));
    NEXT(3);
do_place:
    ATTEMPT(value_place(TENSOR(1), vm->segments[pc[2]], INTEGER(3), TYPE(4), pool));
    NEXT(6 + pc[5]);
do_allocate:
    ATTEMPT(value_allocate(TENSOR(1), TYPE(2), usual_size(current, pc), pool));
    NEXT(4 + pc[3]);
do_allocate_output:
    ATTEMPT(allocate_result(&current->results[pc[2]], TENSOR(1), TYPE(3), pool));
    NEXT(5 + pc[4]);
do_view:
    ATTEMPT(value_view(TENSOR(1), TENSOR(2), integers, pc + 3, pool));
    NEXT(6 + 2 * pc[4]);
do_share:
    value_share(TENSOR(1), TENSOR(2), pool);
    NEXT(3);
do_take:
    value_take(TENSOR(1), TENSOR(2), pool);
    NEXT(3);
do_release:
    value_release(TENSOR(1), pool);
    NEXT(2);
do_unshare:
    ATTEMPT(value_unshare(TENSOR(1), usual_size(current, pc), space));
    NEXT(2);
do_grow:
    ATTEMPT(value_grow(TENSOR(1), INTEGER(2), usual_size(current, pc), space));
    NEXT(3);

do_list_empty:
do_list_release:
    list_clear(LIST(1), pool);
    NEXT(2);
do_list_copy:
    ATTEMPT(list_copy(LIST(1), LIST(2), pool));
    STOP_IF_ASKED();
    NEXT(3);
do_list_take:
    take_list(&LIST(1), &LIST(2), pool);
    NEXT(3);
do_list_length:
    INTEGER(1) = LIST(2)->length;
    NEXT(3);
do_list_get:
    ATTEMPT(list_get(LIST(2), INTEGER(3), TENSOR(1), pool));
    NEXT(4);
do_list_insert:
    ATTEMPT(list_insert(LIST(1), INTEGER(2), TENSOR(3), pool));
    STOP_IF_ASKED();
    NEXT(4);
do_list_erase:
    ATTEMPT(list_erase(LIST(1), INTEGER(2), pool));
    STOP_IF_ASKED();
    NEXT(3);
}
