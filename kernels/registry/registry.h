/* The registry as the VM and the compiler use it: ops, devices, and the choice of implementation.
 */
#ifndef TVMB_KERNELS_REGISTRY_REGISTRY_H
#define TVMB_KERNELS_REGISTRY_REGISTRY_H

#include "kernels/base/device.h"
#include "kernels/ops/ops.h"

#include <stdalign.h>

/* An implementation in a registry. It never moves. */
typedef struct listed_kernel {
    tvmb_implementation implementation;
    bool runs_programs;               /* only those written to the internal headers can */
    const struct listed_kernel *next; /* of the same op, by falling priority */
} listed_kernel;

/* ---- registry.c ---- */

/* Retains `given`, or makes a registry of the built-in kernels if it is NULL. */
TVMB_MUST_USE tvmb_status registry_acquire(tvmb_registry *given, tvmb_registry **registry);
/* As tvmb_registry_add_implementation, for one that runs programs. */
TVMB_MUST_USE tvmb_status registry_add_native(tvmb_registry *registry,
                                              const tvmb_implementation *implementation);

/* The built-in ops, whose index is their op_id, and then the added ones; NULL past the last. */
const op_info *registry_op(const tvmb_registry *registry, int index);
/* These give an index, or -1. An added op's name may leave out its version, to get the newest. */
int registry_find_op(const tvmb_registry *registry, const char *name);
int registry_find_custom_op(const tvmb_registry *registry, const char *domain, const char *name,
                            int64_t newest_version);
/* The first of the op's, or NULL. */
const listed_kernel *registry_kernels(const tvmb_registry *registry, const op_info *op);
/* The largest plan_size among them. */
size_t registry_plan_size(const tvmb_registry *registry, const op_info *op);
/* Whether this machine can run it on that device. */
bool registry_offers(const tvmb_registry *registry, const listed_kernel *kernel,
                     const device *target);
/* Whether the op has any implementation for the device of that name, which need not be present. */
bool registry_implements(const tvmb_registry *registry, const op_info *op, const char *target);

/* The device must outlive the registry and every tensor on it. */
TVMB_MUST_USE tvmb_status registry_add_device(tvmb_registry *registry, const device *added);
/* A NULL name is "cpu". A GPU's opens the driver. Those two need no registry. The error lists the
 * devices that there are. */
TVMB_MUST_USE tvmb_status registry_find_device(const tvmb_registry *registry, const char *name,
                                               const device **found);

/* ---- choice.c. Calls have been checked. ---- */

/* A call as a kernel that cannot take it whole gets it: without its epilogue, and with its weights
 * row-major. It points into itself and into the original. */
typedef struct plain_call {
    tvmb_call call;
    program epilogue;   /* what was taken off */
    int unpacked_input; /* -1 for none */
    tvmb_view unpacked; /* has no data yet */
    const tvmb_view *inputs[OP_MAX_INPUTS];
    alignas(max_align_t) char attributes[ATTRIBUTES_MAX_SIZE];
} plain_call;

bool kernel_needs_plain_call(const listed_kernel *kernel, const tvmb_call *call);
/* False if the call has a program that cannot be taken off. */
bool make_plain_call(const listed_kernel *kernel, const tvmb_call *call, plain_call *plain);

/* Whether the implementation reads the call's layouts, and supports it. */
bool implementation_takes(const tvmb_implementation *implementation, const tvmb_call *call);
/* Whether it can run the call on the device, whole or made plain. */
bool registry_is_candidate(const tvmb_registry *registry, const listed_kernel *kernel,
                           const device *target, const tvmb_call *call);
/* The candidate of highest priority. With `whole`, only among those that need no plain call. */
TVMB_MUST_USE tvmb_status registry_choose(const tvmb_registry *registry, const device *target,
                                          const tvmb_call *call, bool whole,
                                          const listed_kernel **chosen);

/* ---- run_once.c ---- */

/* Plans and runs, on the host, a call that the implementation takes. */
TVMB_MUST_USE tvmb_status implementation_run_once(const tvmb_implementation *implementation,
                                                  const tvmb_call *call);
/* Checks, chooses, plans and runs one call on the host, keeping nothing. */
TVMB_MUST_USE tvmb_status registry_run_once(const tvmb_registry *registry, const tvmb_call *call);

#endif
