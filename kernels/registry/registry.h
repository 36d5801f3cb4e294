/* The registry as the VM and the compiler use it: devices, and the choice of implementation. */
#ifndef TVMB_KERNELS_REGISTRY_REGISTRY_H
#define TVMB_KERNELS_REGISTRY_REGISTRY_H

#include "kernels/base/device.h"
#include "kernels/ops/ops.h"

/* Retains `given`, or makes a registry of the built-in kernels if it is NULL. */
TVMB_MUST_USE tvmb_status registry_acquire(tvmb_registry *given, tvmb_registry **registry);

/* The device must outlive the registry and every tensor on it. */
TVMB_MUST_USE tvmb_status registry_add_device(tvmb_registry *registry, const device *added);
/* A NULL name is "cpu". The error lists the devices that there are. */
TVMB_MUST_USE tvmb_status registry_find_device(const tvmb_registry *registry, const char *name,
                                               const device **found);

/* Whether the implementation reads a checked call's layouts, and supports it. */
bool implementation_takes(const tvmb_implementation *implementation, const tvmb_call *call);
/* Plans and runs, on the host, a call that the implementation takes. */
TVMB_MUST_USE tvmb_status implementation_run_once(const tvmb_implementation *implementation,
                                                  const tvmb_call *call);

/* The available implementation of highest priority that supports a checked call. */
TVMB_MUST_USE tvmb_status registry_choose(const tvmb_registry *registry, op_id op,
                                          const device *target, const tvmb_call *call,
                                          const tvmb_implementation **chosen);
/* The largest plan_size among the op's implementations. */
size_t registry_plan_size(const tvmb_registry *registry, op_id op);

/* Checks, chooses, plans and runs one call on the host, keeping nothing. */
TVMB_MUST_USE tvmb_status registry_run_once(const tvmb_registry *registry, op_id op,
                                            const tvmb_call *call);

#endif
