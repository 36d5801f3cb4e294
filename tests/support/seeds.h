/* Keeps small programs that the C tests make, as tests/fuzz/seeds.py does for those in Python. Both
 * calls do nothing unless $TVMB_SEEDS names a folder. */
#ifndef TVMB_TESTS_SUPPORT_SEEDS_H
#define TVMB_TESTS_SUPPORT_SEEDS_H

#include "loader/image.h"

void seed_from_image(const image *content);
/* Makes a program of one call, now and then. Its packed inputs become constants. */
void seed_from_call(const tvmb_call *call);

#endif
