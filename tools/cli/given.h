/* The tensors that --input and --expect give, before they are matched to a function's signature. */
#ifndef TVMB_TOOLS_CLI_GIVEN_H
#define TVMB_TOOLS_CLI_GIVEN_H

#include "tools/cli/tensors.h"

typedef struct given_tensor {
    const char *name;      /* NULL if it goes by position; it may be no parameter's */
    const char *argument;  /* an inline array or a path */
    const tvmb_view *view; /* NULL until its parameter is known */
} given_tensor;

typedef ARRAY(given_tensor) given_tensors;

/* What the arguments give, each of the form [NAME=]TENSOR. Those with a name come first. `names`
 * are the parameters'. */
given_tensors list_given(invocation *call, strings arguments, strings names);
/* An inline array takes the parameter's dtype. */
tvmb_view read_given(invocation *call, const given_tensor *given, const tvmb_parameter *parameter);

#endif
