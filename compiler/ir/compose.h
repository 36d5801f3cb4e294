/* Operations that front ends share, composed from the primitives. Axes are never negative. */
#ifndef TVMB_COMPILER_IR_COMPOSE_H
#define TVMB_COMPILER_IR_COMPOSE_H

#include "compiler/ir/build.h"

/* ---- Shapes ---- */

/* The list 0, 1, ..., count - 1. */
int_list ir_axes_up_to(int count);
/* The list first, first + 1, ..., end - 1. */
int_list ir_axes_between(int first, int end);
/* The order of the transpose that undoes this one. */
int_list ir_inverse_order(const int_list *order);
bool ir_list_contains(const int_list *list, int64_t item);
/* Throws unless the axes are distinct and below `rank`. */
void ir_require_axes(ir_builder *b, int_list axes, int rank);
/* Appends the sizes of the axes from `first` up to but excluding `end`. */
void ir_push_sizes(ir_builder *b, dim_list *shape, const ir_value *x, int first, int end);
dim ir_element_count(ir_builder *b, const ir_value *x);
/* The shape that two shapes broadcast to. */
dim_list ir_broadcast_shapes(ir_builder *b, dim_list left, dim_list right);

/* Inserts axes of size 1, at these positions of the result. */
ir_value *ir_unsqueeze(ir_builder *b, ir_value *x, int_list axes);
/* Puts axes of size 1 in front, until x has at least this rank. */
ir_value *ir_raise_rank(ir_builder *b, ir_value *x, int rank);
/* Removes axes, which must be of size 1. */
ir_value *ir_squeeze(ir_builder *b, ir_value *x, int_list axes);
/* Merges the axes from `first` up to but excluding `end` into one. */
ir_value *ir_flatten(ir_builder *b, ir_value *x, int first, int end);
/* Splits an axis into several of these sizes. */
ir_value *ir_unflatten(ir_builder *b, ir_value *x, int axis, dim_list sizes);
ir_value *ir_move_axis(ir_builder *b, ir_value *x, int from, int to);
/* Joins tensors of one shape along a new axis. */
ir_value *ir_stack(ir_builder *b, ir_value *const *parts, int count, int axis);
ir_value *ir_reverse(ir_builder *b, ir_value *x, int axis);
/* Element `position` of an axis, without that axis. */
ir_value *ir_index(ir_builder *b, ir_value *x, int axis, dim position);
/* As ir_broadcast, but x may have a lower rank. */
ir_value *ir_broadcast_to(ir_builder *b, ir_value *x, dim_list shape);
ir_value *ir_full(ir_builder *b, tvmb_dtype dtype, dim_list shape, double number);
/* A vector's elements along `axis` of a tensor of `rank` whose other axes have size 1. */
ir_value *ir_vector_along(ir_builder *b, ir_value *vector, int axis, int rank);
/* The same, for 0 to count - 1. */
ir_value *ir_iota_along(ir_builder *b, tvmb_dtype dtype, dim count, int axis, int rank);

typedef enum pad_mode {
    PAD_CONSTANT,
    PAD_EDGE,
    PAD_REFLECT,
    PAD_WRAP
} pad_mode;

/* A negative amount crops. `value` is rank 0, for PAD_CONSTANT; NULL is zero. */
ir_value *ir_pad(ir_builder *b, ir_value *x, const pad_attributes *amounts, pad_mode mode,
                 ir_value *value);
/* Pads one axis with a number. */
ir_value *ir_pad_axis(ir_builder *b, ir_value *x, int axis, dim low, dim high, double number);
/* Moves the elements of an axis `dilation` apart, with a rank-0 value between them. */
ir_value *ir_dilate(ir_builder *b, ir_value *x, int axis, dim dilation, ir_value *value);
/* Where on an axis of `size` each position reads, in a mode other than PAD_CONSTANT. */
ir_value *ir_fold_positions(ir_builder *b, ir_value *positions, dim size, pad_mode mode);

/* ---- Arithmetic ---- */

ir_value *ir_add(ir_builder *b, ir_value *left, ir_value *right);
ir_value *ir_subtract(ir_builder *b, ir_value *left, ir_value *right);
ir_value *ir_multiply(ir_builder *b, ir_value *left, ir_value *right);
ir_value *ir_divide(ir_builder *b, ir_value *left, ir_value *right);
ir_value *ir_clamp(ir_builder *b, ir_value *x, double low, double high);
/* f64 stays as it is, and all else becomes f32: for steps that must not each round to 16 bits. */
ir_value *ir_widen(ir_builder *b, ir_value *x);
/* The same, but integers become f64, which holds more of them. */
ir_value *ir_as_real(ir_builder *b, ir_value *x);
/* x times a number. A factor of 1 adds no node. */
ir_value *ir_scale(ir_builder *b, ir_value *x, double factor);
/* function(x, number), with the number in x's dtype. */
ir_value *ir_binary_number(ir_builder *b, function_id function, ir_value *x, double number);
/* The same, with a dim. */
ir_value *ir_binary_dim(ir_builder *b, function_id function, ir_value *x, dim number);
/* Integers that order as floats do in IEEE 754's total order. Other dtypes stay as they are. */
ir_value *ir_total_order_key(ir_builder *b, ir_value *x);
/* NumPy's matmul: vectors are promoted and batch axes broadcast. */
ir_value *ir_matmul(ir_builder *b, ir_value *left, ir_value *right);

typedef struct dot_numbers {
    int_list left_batch, right_batch;
    int_list left_contracted, right_contracted;
} dot_numbers;

/* StableHLO's dot_general: the result has the batch axes, then left's other axes, then right's. */
ir_value *ir_dot(ir_builder *b, ir_value *left, ir_value *right, const dot_numbers *numbers);
/* NumPy's einsum, of at least one operand. */
ir_value *ir_einsum(ir_builder *b, const char *formula, ir_value *const *operands, int count);
/* Along any axis. */
ir_value *ir_softmax(ir_builder *b, ir_value *x, int axis, bool logarithm);

/* ---- Indexing ---- */

/* NumPy's take: the axis is replaced by the axes of `indices`. */
ir_value *ir_take(ir_builder *b, ir_value *x, ir_value *indices, int axis, bounds_rule bounds);
/* PyTorch's gather: the result has the shape of `indices`, which no other axis of x is short of. */
ir_value *ir_take_along(ir_builder *b, ir_value *x, ir_value *indices, int axis,
                        bounds_rule bounds);
/* The last axis of `indices` selects along the axes of x that follow `batch_rank` shared ones. */
ir_value *ir_take_nd(ir_builder *b, ir_value *x, ir_value *indices, int batch_rank,
                     bounds_rule bounds);

typedef struct ir_update {
    ir_value *indices;
    ir_value *values;
    function_id combine; /* of the old element and the new; FN_COUNT just stores the new */
    bounds_rule bounds;
} ir_update;

/* The inverses of ir_take_along, and of ir_take_nd with no batch axes. */
ir_value *ir_put_along(ir_builder *b, ir_value *x, const ir_update *update, int axis);
ir_value *ir_put_nd(ir_builder *b, ir_value *x, const ir_update *update);
/* The i64 positions of the true elements of a bool vector. Their number is a fresh symbol. */
ir_value *ir_true_positions(ir_builder *b, ir_value *mask);
/* The positions that top_k finds, without the elements. */
ir_value *ir_top_positions(ir_builder *b, ir_value *keys, const top_k_attributes *top_k);
/* The positions that sort a vector, stably. */
ir_value *ir_ascending_order(ir_builder *b, ir_value *vector);

#endif
