/* When jansson 2.14 cannot grow its buffer for a token, it drops a character and goes on. That
 * changes a name or a number, fails an assertion, or loses a closing quote and reads past the
 * buffer (lex_save, in its load.c). But the buffer never shrinks, so the document is parsed as the
 * second item of an array, behind a string that is longer than any of its tokens. Within that
 * string, a failure is harmless and can be seen. */
#include "compiler/frontends/json/document.h"

#include <errno.h>
#include <string.h>

enum {
    FLAGS = JSON_REJECT_DUPLICATES | JSON_DECODE_ANY,
    FIRST_BUFFER = 16, /* jansson doubles it, so at powers of two no quote makes it grow */
};

/* No token reaches past a quote that has no backslash before it. */
static size_t padding_for(byte_span content)
{
    size_t padding = FIRST_BUFFER;
    for (size_t at = 0, start = 0; at < content.size; at++) {
        if (at - start + 2 > padding)
            padding *= 2;
        if (content.data[at] == '"' && (at == 0 || content.data[at - 1] != '\\'))
            start = at;
    }
    return padding;
}

typedef enum part {
    OPENING,
    PADDING,
    SEPARATOR,
    CONTENT,
    CLOSING,
    PART_COUNT
} part;

typedef struct feed {
    byte_span parts[PART_COUNT];
    part next;
} feed;

/* Jansson asks for more only when it has taken in all that it was given. */
static size_t give(void *buffer, size_t room, void *state)
{
    feed *source = state;
    while (source->next < PART_COUNT && source->parts[source->next].size == 0)
        source->next++;
    if (source->next == PART_COUNT || (source->next == SEPARATOR && errno == ENOMEM))
        return 0;
    byte_span *rest = &source->parts[source->next];
    size_t size = rest->size < room ? rest->size : room;
    rest->size -= size;
    if (source->next == PADDING) {
        memset(buffer, ' ', size);
    } else {
        memcpy(buffer, rest->data, size);
        rest->data += size;
    }
    return size;
}

static void release(void *json)
{
    json_decref(json);
}

/* Jansson blames the text for some failed allocations, and gives no reason for others. */
static json_t *keep(arena *memory, json_t *json, const json_error_t *error)
{
    if (json)
        arena_defer(memory, release, json);
    else if (errno == ENOMEM || !error->text[0])
        arena_throw(memory, status_out_of_memory());
    return json;
}

static byte_span span_of(const char *string)
{
    return (byte_span){(const uint8_t *)string, strlen(string)};
}

json_t *document_parse(arena *memory, byte_span content, json_error_t *error)
{
    feed source = {
        {span_of("[\""), {NULL, padding_for(content)}, span_of("\","), content, span_of("]")}};
    errno = 0;
    const json_t *pair = keep(memory, json_load_callback(give, &source, FLAGS, error), error);
    if (json_array_size(pair) == 2)
        return json_array_get(pair, 1);

    /* The text is bad, and the message should speak of it alone. */
    const char *characters = content.size ? (const char *)content.data : "";
    return keep(memory, json_loadb(characters, content.size, FLAGS, error), error);
}
