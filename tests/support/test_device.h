/* A device called "test", whose addresses fault if the host touches them. Its kernels are the
 * CPU's, behind a translation of addresses. Depend on `test_device`. */
#ifndef TVMB_TESTS_SUPPORT_TEST_DEVICE_H
#define TVMB_TESTS_SUPPORT_TEST_DEVICE_H

#include "kernels/registry/registry.h"

extern const device test_device;

/* Totals since the program began. */
typedef struct device_traffic {
    size_t uploaded_bytes;
    size_t downloaded_bytes;
    size_t kernel_plans;
    size_t kernel_runs;
    size_t live_blocks;
} device_traffic;

device_traffic test_device_traffic(void);

/* Makes a registry of the built-in kernels and this device. */
TVMB_MUST_USE tvmb_status test_device_registry(tvmb_registry **registry);

#endif
