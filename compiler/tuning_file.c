/* Files of tuning records: one JSON object on each line. docs/registry.md gives the keys. */
#include "compiler/frontends/json/elements.h"
#include "kernels/base/magic.h"
#include "kernels/registry/tuning.h"

#include <inttypes.h>
#include <string.h>
#include <tvmb/compiler.h>
#include <unistd.h>

enum {
    RECORD_VERSION = 1
};

/* ---- Reading ---- */

typedef struct reading {
    arena memory;
    tvmb_tuning *tuning; /* NULL to check the file and keep nothing */
    const char *path;
    byte_span content;
    byte_span line;
} reading;

static void read_knobs(const field *knobs, tuning_record *record)
{
    field_require_object(knobs);
    const char *name;
    json_t *value;
    json_object_foreach (knobs->json, name, value) {
        if (record->knob_count == TVMB_MAX_KNOBS)
            field_fail(knobs, "a kernel has at most %d", TVMB_MAX_KNOBS);
        record->knobs[record->knob_count++] =
            (knob_setting){name, field_integer(field_member(knobs, name))};
    }
}

/* Unknown keys are left for later versions, and for the user's own notes. */
static void read_record(reading *job, const field *entry)
{
    const field *version = field_optional(entry, "version");
    if (version && field_integer(version) != RECORD_VERSION)
        arena_throw(entry->memory,
                    status_error(TVMB_UNSUPPORTED,
                                 "the record is of version %" PRId64 ", and this build reads %d",
                                 field_integer(version), RECORD_VERSION));
    tuning_record record = {.workload = field_string(field_member(entry, "workload"))};
    record.cpu = field_string(field_member(entry, "cpu"));
    record.implementation = field_string(field_member(entry, "implementation"));

    const field *seconds = field_member(entry, "seconds");
    record.seconds = json_number_value(seconds->json);
    if (!json_is_number(seconds->json) || record.seconds < 0)
        field_fail(seconds, "expected a number that is not negative");
    const field *threads = field_optional(entry, "threads");
    if (threads && (field_integer(threads) < 1 || field_integer(threads) > INT32_MAX))
        field_fail(threads, "expected a count from 1 up");
    record.threads = threads ? (uint32_t)field_integer(threads) : 0;
    const field *knobs = field_optional(entry, "knobs");
    if (knobs)
        read_knobs(knobs, &record);
    if (job->tuning)
        arena_check(&job->memory, tuning_add(job->tuning, &record));
}

static void read_line(void *argument)
{
    reading *job = argument;
    read_record(job, field_parse_line(&job->memory, job->line));
}

static bool is_blank(byte_span line)
{
    while (line.size && line.data[line.size - 1] && strchr(" \t\r", line.data[line.size - 1]))
        line.size--;
    return line.size == 0;
}

static void read_file(void *argument)
{
    reading *job = argument;
    byte_span rest = job->content = arena_map_file(&job->memory, job->path);
    if (rest.size)
        arena_check(&job->memory,
                    status_within(magic_refuse(rest, "tuning records"), "%s", job->path));
    if (magic_at(rest, 0, "\xef\xbb\xbf"))
        rest = (byte_span){rest.data + 3, rest.size - 3};
    for (size_t number = 1; rest.size; number++) {
        const uint8_t *end = memchr(rest.data, '\n', rest.size);
        job->line = (byte_span){rest.data, end ? (size_t)(end - rest.data) : rest.size};
        size_t taken = job->line.size + (end != NULL);
        rest = (byte_span){rest.data + taken, rest.size - taken};
        if (!is_blank(job->line))
            arena_check(&job->memory, status_within(arena_protect(&job->memory, read_line, job),
                                                    "%s: line %zu", job->path, number));
    }
}

tvmb_status tvmb_tuning_load(tvmb_tuning *tuning, const char *path)
{
    size_t earlier = tuning->count;
    reading job = {.tuning = tuning, .path = path};
    tvmb_status status = arena_protect(&job.memory, read_file, &job);
    arena_free(&job.memory);
    if (status)
        tuning_truncate(tuning, earlier);
    return status;
}

/* ---- Writing ---- */

static void write_string(text *out, const char *key, const char *string)
{
    text_append(out, ", \"%s\": ", key);
    text_append_quoted(out, string);
}

static void write_record(text *out, const tuning_record *record)
{
    text_append(out, "{\"version\": %d", RECORD_VERSION);
    write_string(out, "workload", record->workload);
    write_string(out, "cpu", record->cpu);
    write_string(out, "implementation", record->implementation);
    if (record->threads)
        text_append(out, ", \"threads\": %" PRIu32, record->threads);
    for (uint32_t i = 0; i < record->knob_count; i++) {
        text_append(out, "%s", i ? ", " : ", \"knobs\": {");
        text_append_quoted(out, record->knobs[i].name);
        text_append(out, ": %" PRId64 "%s", record->knobs[i].value,
                    i + 1 == record->knob_count ? "}" : "");
    }
    text_append(out, ", \"seconds\": ");
    element_write(out, TVMB_F64, &record->seconds, 0);
    text_append(out, "}\n");
}

typedef struct appending {
    reading earlier;
    const tvmb_tuning *added;
} appending;

/* The earlier lines are only checked: writing them anew would drop the keys that we do not know. */
static void append_to_file(void *argument)
{
    appending *job = argument;
    arena *memory = &job->earlier.memory;
    if (access(job->earlier.path, F_OK) == 0)
        read_file(&job->earlier);
    byte_span parts[2] = {job->earlier.content};

    text out = {0};
    text_append(&out, "%s", parts[0].size && parts[0].data[parts[0].size - 1] != '\n' ? "\n" : "");
    for (size_t i = 0; i < job->added->count; i++)
        write_record(&out, &job->added->records[i]);
    const char *lines = arena_take_text(memory, &out);
    parts[1] = (byte_span){(const uint8_t *)lines, strlen(lines)};
    arena_check(memory, file_replace(job->earlier.path, parts, COUNT_OF(parts)));
}

tvmb_status tvmb_tuning_append(const tvmb_tuning *tuning, const char *path)
{
    appending job = {{.path = path}, tuning};
    tvmb_status status = arena_protect(&job.earlier.memory, append_to_file, &job);
    arena_free(&job.earlier.memory);
    return status;
}
