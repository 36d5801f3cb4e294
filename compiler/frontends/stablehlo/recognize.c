/* Telling StableHLO's text, and the binary forms that are refused with advice, from other content.
 */
#include "compiler/frontends/frontend.h"
#include "compiler/frontends/stablehlo/text/parser.h"

#include <string.h>

bool stablehlo_recognizes(byte_span content)
{
    static const char *const openings[] = {"module", "builtin.module",     "func.func",
                                           "func",   "\"builtin.module\"", "\"func.func\""};
    const char *start = (const char *)content.data;
    parser p = {.start = start, .at = start, .end = start + content.size};
    scan_accept(&p, "\xEF\xBB\xBF");
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        if (scan_sees(&p, openings[i]))
            return true;
    }
    /* An alias, as in `#loc = `. */
    if (!scan_accept(&p, "#") && !scan_accept(&p, "!"))
        return false;
    const char *name = p.at;
    while (p.at != p.end && *p.at > ' ' && *p.at != '=')
        p.at++;
    return p.at > name && scan_sees(&p, "=");
}

tvmb_status stablehlo_refuse_binary(byte_span content)
{
    enum {
        MAGIC_SIZE = 4,
    };
    static const char magic[] = "ML\xEFR";
    static const char producer[] = "StableHLO_v";
    if (content.size >= MAGIC_SIZE && memcmp(content.data, magic, MAGIC_SIZE) == 0)
        return status_error(TVMB_UNSUPPORTED,
                            "this is MLIR bytecode, and tvmb reads text: convert it with "
                            "`stablehlo-translate --deserialize` or `stablehlo-opt`, or in JAX "
                            "save Exported.mlir_module() or Lowered.as_text()");

    /* It is a FlatBuffer, which starts with a small offset. Text and ONNX never start so. */
    if (content.size < 8 || content.data[0] % 4 != 0 || memcmp(content.data + 1, "\0\0\0", 3) != 0)
        return NULL;
    size_t span = MAGIC_SIZE + 1 + strlen(producer);
    for (size_t at = 0; at + span <= content.size; at++) {
        if (memcmp(content.data + at, magic, MAGIC_SIZE) == 0 &&
            memcmp(content.data + at + MAGIC_SIZE + 1, producer, strlen(producer)) == 0)
            return status_error(TVMB_UNSUPPORTED,
                                "this is a serialised jax.export result, which holds MLIR "
                                "bytecode, and tvmb reads text: save "
                                "jax.export.deserialize(data).mlir_module()");
    }
    return NULL;
}
