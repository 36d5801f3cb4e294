/* What products and convolutions share. */
#ifndef TVMB_COMPILER_FRONTENDS_STABLEHLO_STRUCTURED_PRODUCT_H
#define TVMB_COMPILER_FRONTENDS_STABLEHLO_STRUCTURED_PRODUCT_H

#include "compiler/frontends/stablehlo/lowering.h"

/* An operand, in the dtype that the product is computed in. The operands and the result may all
 * differ in dtype, and hlo_set_product casts to the last. */
ir_value *hlo_factor(const hlo_call *call, int index);
void hlo_set_product(hlo_call *call, ir_value *product);

#endif
