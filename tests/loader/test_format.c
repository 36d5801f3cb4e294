/* What the writer stores, what the reader gives back, and which files it refuses. */
#include "kernels/base/narrow.h"
#include "loader/reader.h"
#include "tests/loader/tamper.h"
#include "tests/support/allocations.h"
#include "vm/executable.h"

#include <stdio.h>
#include <unistd.h>

static const image *sample(void)
{
    static const image_metadata metadata[] = {{"author", "é"}, {"empty", ""}};
    assembly made = assemble("mutated x f32[n, 2]; output y i64[3]; top: allocate y, i64, [3];"
                             "call iota, [], [y], [3], \"node\t1\"; fadd f, 0.5, 2; jump_if 0, top;"
                             "view v, ramp, 0, [], []; return [y, x]");
    made.content->metadata = metadata;
    made.content->metadata_count = COUNT_OF(metadata);
    return made.content;
}

static void reading_a_file_and_writing_it_again_gives_the_same_bytes(void **state)
{
    (void)state;
    const image *original = sample();
    test_file first = file_of(original);
    loaded_image loaded;
    tvmb_registry *registry;
    assert_ok(tvmb_registry_create(&registry));
    assert_ok(image_read((byte_span){first.bytes, first.size}, registry, true, &loaded));
    for (uint32_t i = 0; i < original->kernel_count; i++) {
        const image_kernel *kernel = &original->kernels[i];
        assert_ptr_equal(loaded.content.kernels[i].op, kernel->op);
        assert_true(attributes_equal(kernel->op->schema, kernel->attributes,
                                     loaded.content.kernels[i].attributes));
    }

    test_file second = file_of(&loaded.content);
    assert_int_equal(first.size, second.size);
    assert_memory_equal(first.bytes, second.bytes, first.size);
    image_free(&loaded);
    tvmb_registry_release(registry);
    free(first.bytes);
    free(second.bytes);
}

static void equal_weights_are_stored_once_aligned_and_used_in_place(void **state)
{
    (void)state;
    static int32_t numbers[2][100] = {{1, 2, 3}, {1, 2, 3}};
    const tvmb_view constants[] = {
        view_dense(numbers[0], TVMB_I32, 1, (int64_t[]){100}),
        view_dense(NULL, TVMB_F32, 1, (int64_t[]){0}),
        view_dense(numbers[0], TVMB_I32, 1, (int64_t[]){3}),
        view_dense(numbers[1], TVMB_U32, 2, (int64_t[]){10, 10}),
    };
    test_file file =
        file_of(&(image){.constants = constants, .constant_count = COUNT_OF(constants)});
    assert_int_equal(file.table[SECTION_WEIGHTS].size, 448 + 64);

    tvmb_executable *executable;
    assert_ok(tvmb_executable_load_memory(file.bytes, file.size, NULL, &executable));
    const tvmb_view *read = executable_image(executable)->constants;
    uint8_t *weights = file.bytes + file.table[SECTION_WEIGHTS].offset;
    assert_int_equal((uintptr_t)weights % 64, 0);
    assert_ptr_equal(read[0].data, weights);
    assert_ptr_equal(read[2].data, weights + 448);
    assert_ptr_equal(read[3].data, weights);
    assert_memory_equal(weights, numbers[0], sizeof numbers[0]);
    tvmb_executable_release(executable);
    free(file.bytes);
}

static void a_saved_file_keeps_its_signature_and_metadata(void **state)
{
    (void)state;
    char path[] = "/tmp/tvmb-format-XXXXXX";
    close(mkstemp(path));
    tvmb_executable *executable;
    assert_fails(tvmb_executable_load(path, NULL, &executable), TVMB_INVALID_MODEL, path);
    assert_ok(executable_from_image(sample(), NULL, &executable));
    assert_ok(tvmb_executable_save(executable, path));
    tvmb_executable_release(executable);
    assert_ok(tvmb_executable_load(path, NULL, &executable));
    unlink(path);

    assert_string_equal(tvmb_executable_function(executable, 0), "main");
    assert_null(tvmb_executable_function(executable, 1));
    const tvmb_parameter *x = tvmb_executable_input(executable, "main", 0);
    assert_string_equal(x->name, "x");
    assert_true(x->mutated && x->dtype == TVMB_F32 && x->rank == 2);
    assert_true(x->shape[0] == -1 && x->shape[1] == 2 && !x->dimensions[1]);
    assert_string_equal(x->dimensions[0], "n");
    assert_string_equal(tvmb_executable_output(executable, "main", 0)->name, "y");
    assert_null(tvmb_executable_output(executable, "main", 1));
    assert_null(tvmb_executable_input(executable, "other", 0));
    assert_string_equal(tvmb_executable_metadata_key(executable, 1), "empty");
    assert_null(tvmb_executable_metadata_key(executable, 2));
    assert_string_equal(tvmb_executable_metadata(executable, "author"), "é");
    assert_null(tvmb_executable_metadata(executable, "title"));
    tvmb_executable_release(executable);
    assert_fails(tvmb_executable_load(path, NULL, &executable), TVMB_NOT_FOUND, path);
}

static tvmb_status load_misaligned_and_list(void *argument)
{
    const test_file *file = argument;
    uint8_t shifted[8192] __attribute__((aligned(64)));
    assert_true(file->size < sizeof shifted);
    memcpy(shifted + 1, file->bytes, file->size);
    tvmb_executable *executable;
    TRY(tvmb_executable_load_memory(shifted + 1, file->size, NULL, &executable));
    memset(shifted, 0, sizeof shifted);

    char *listing;
    tvmb_status status = tvmb_executable_disassemble(executable, &listing);
    tvmb_executable_release(executable);
    TRY(status);
    assert_non_null(strstr(listing, "constant c0 = f32[] 3\n"
                                    "constant c1 = f32[6]\n"
                                    "constant c2 = f32[2, 3] in panels\n"));
    assert_non_null(strstr(listing, "kernel k6 = iota dtype=i64 #"));
    assert_string_equal(strstr(listing, "function"),
                        "function \"main\"\n"
                        "  input t3 \"x\": f32[n, 2], mutated\n"
                        "  output \"y\": i64[3]\n"
                        "     0  allocate         t4, i64, [3]\n"
                        "     5  call             k6:iota, [], [t4], [3], \"node\\t1\"\n"
                        "    13  fadd             f64, 0.5, 2\n"
                        "    17  jump_if          0, @0\n"
                        "    20  view             t5, c1, 0, [], []\n"
                        "    26  return           [t4, t3]\n");
    free(listing);
    return NULL;
}

static void misaligned_bytes_are_copied_and_list_as_they_were_assembled(void **state)
{
    (void)state;
    test_file file = file_of(sample());
    assert_true(fail_each_allocation(load_misaligned_and_list, &file) > 10);
    free(file.bytes);
}

static void foreign_files_are_named_for_what_they_are(void **state)
{
    (void)state;
    static const char pointer[] =
        "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
    assert_fails(try_loading(pointer, strlen(pointer), false), TVMB_INVALID_MODEL, "Git LFS");
    assert_fails(try_loading("{}", 2, false), TVMB_INVALID_MODEL, "not a .tvmb file");
    assert_fails(try_loading(NULL, 0, false), TVMB_INVALID_MODEL, "empty");
}

static void every_truncation_is_reported_as_one(void **state)
{
    (void)state;
    test_file file = file_of(sample());
    for (size_t size = 1; size < file.size; size++)
        assert_fails(try_loading(file.bytes, size, false), TVMB_INVALID_MODEL, "truncated");
    free(file.bytes);
}

static void every_section_cut_short_is_refused(void **state)
{
    (void)state;
    test_file file = file_of(sample());
    for (section_entry *entry = file.table; entry < file.table + SECTION_TYPES; entry++) {
        uint64_t whole = entry->size;
        for (entry->size = 0; entry->size < whole; entry->size++) {
            repair_checksums(&file);
            assert_fails(try_loading(file.bytes, file.size, false), TVMB_INVALID_MODEL, "section");
        }
    }
    free(file.bytes);
}

static void a_changed_byte_fails_a_checksum_and_weights_only_on_request(void **state)
{
    (void)state;
    test_file file = file_of(sample());
    for (int type = 0; type < SECTION_TYPES; type++) {
        uint8_t *last = file.bytes + file.table[type].offset + file.table[type].size - 1;
        *last ^= 1;
        if (type == SECTION_WEIGHTS)
            assert_ok(try_loading(file.bytes, file.size, false));
        assert_fails(try_loading(file.bytes, file.size, type == SECTION_WEIGHTS),
                     TVMB_INVALID_MODEL, section_name(type));
        *last ^= 1;
    }
    file.table[0].flags ^= 2;
    assert_fails(try_loading(file.bytes, file.size, false), TVMB_INVALID_MODEL,
                 "table has the wrong checksum");
    free(file.bytes);
}

/* Moves the sections along, so that the table can grow. */
static test_file with_room_in_table(test_file file)
{
    size_t table_end = sizeof(file_header) + SECTION_TYPES * sizeof(section_entry);
    test_file longer = {calloc(file.size + 64, 1), file.size + 64};
    assert_non_null(longer.bytes);
    memcpy(longer.bytes, file.bytes, table_end);
    memcpy(longer.bytes + table_end + 64, file.bytes + table_end, file.size - table_end);
    free(file.bytes);
    longer.header = (file_header *)longer.bytes;
    longer.header->file_size += 64;
    longer.table = (section_entry *)(longer.header + 1);
    for (int type = 0; type < SECTION_TYPES; type++)
        longer.table[type].offset += 64;
    return longer;
}

static void an_unknown_section_is_skipped_only_if_optional(void **state)
{
    (void)state;
    test_file file = with_room_in_table(file_of(sample()));
    section_entry *added = &file.table[SECTION_TYPES];
    file.header->section_count++;
    for (uint32_t flags = 0; flags <= SECTION_OPTIONAL; flags++) {
        *added = (section_entry){1000, flags, 0, 8};
        file.header->checksum = checksum_of(file.table, (SECTION_TYPES + 1) * sizeof *added);
        assert_fails(try_loading(file.bytes, file.size, true), flags ? TVMB_OK : TVMB_UNSUPPORTED,
                     flags ? "" : "section type 1000");
    }
    free(file.bytes);
}

/* The offsets are those of docs/format.md, so this also pins the layout. */
static void each_bad_field_has_its_own_message(void **state)
{
    (void)state;
    enum {
        WHOLE_FILE = SECTION_TYPES
    };
    static const struct {
        int section;
        uint32_t offset;
        uint32_t value;
        tvmb_code code;
        const char *words;
    } cases[] = {
        {WHOLE_FILE, 8, 7, TVMB_UNSUPPORTED,
         "format version 7, but tvmb " TVMB_VERSION " reads up to version 1"},
        {WHOLE_FILE, 8, 0, TVMB_INVALID_MODEL, "version is 0"},
        {WHOLE_FILE, 12, UINT32_MAX, TVMB_INVALID_MODEL, "table does not fit"},
        {WHOLE_FILE, 32, SECTION_KERNELS, TVMB_INVALID_MODEL, "appears twice"},
        {WHOLE_FILE, 40, 260, TVMB_INVALID_MODEL, "not aligned"},
        {WHOLE_FILE, 52, UINT32_MAX, TVMB_INVALID_MODEL, "lies outside"},
        {SECTION_STRINGS, 0, UINT32_MAX, TVMB_INVALID_MODEL, "strings section: it ends too soon"},
        {SECTION_STRINGS, 0, 0, TVMB_INVALID_MODEL, "bytes follow"},
        {SECTION_CONSTANTS, 4, 99, TVMB_UNSUPPORTED, "dtype 99"},
        {SECTION_CONSTANTS, 8, 13, TVMB_INVALID_MODEL, "a shape has 13 entries"},
        {SECTION_CONSTANTS, 12, TVMB_LAYOUT_PANELS, TVMB_INVALID_MODEL, "does not match its shape"},
        {SECTION_CONSTANTS, 12, 9, TVMB_UNSUPPORTED, "constant 0 is stored in a way"},
        {SECTION_CONSTANTS, 16, TVMB_F16, TVMB_UNSUPPORTED, "constant 0 is stored in a way"},
        {SECTION_CONSTANTS, 20, 2, TVMB_UNSUPPORTED, "constant 0 is stored in a way"},
        {SECTION_CONSTANTS, 24, 4, TVMB_INVALID_MODEL, "constant 0 is not aligned"},
        {SECTION_CONSTANTS, 24, 1 << 20, TVMB_INVALID_MODEL, "outside the weights"},
        {SECTION_CONSTANTS, 32, 8, TVMB_INVALID_MODEL, "does not match its shape"},
        {SECTION_KERNELS, 7, 'h' << 8 | 'o' << 16 | 'p' << 24, TVMB_UNSUPPORTED,
         "op \"hop\" is unknown"},
        {SECTION_KERNELS, 11, 2, TVMB_UNSUPPORTED, "an attribute that is newer"},
        {SECTION_KERNELS, 15, 5, TVMB_INVALID_MODEL, "ends within a step"},
        {SECTION_KERNELS, 51, 250, TVMB_INVALID_MODEL, "kernel 0 (map)"},
        {SECTION_FUNCTIONS, 21, 2, TVMB_UNSUPPORTED, "\"x\" has a flag"},
        {SECTION_FUNCTIONS, 21, 7 << 16, TVMB_INVALID_MODEL, "cannot have that outer axis"},
        {SECTION_FUNCTIONS, 33, 0, TVMB_INVALID_MODEL, "\"x\" has a negative size"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_file file = file_of(sample());
        size_t start = cases[i].section == WHOLE_FILE ? 0 : file.table[cases[i].section].offset;
        memcpy(file.bytes + start + cases[i].offset, &cases[i].value, sizeof cases[i].value);
        repair_checksums(&file);
        assert_fails(try_loading(file.bytes, file.size, false), cases[i].code, cases[i].words);
        free(file.bytes);
    }
}

static void damaged_narrow_weights_are_refused(void **state)
{
    (void)state;
    static const uint32_t weights[2 * 48 + 2 * (2 * 16 + 5 * 16)];
    tvmb_view constant = view_dense((void *)weights, TVMB_F32, 2, (int64_t[]){40, 20});
    constant.layout = narrow_layout((narrow_format){NARROW_INT4, SCALING_SHORT, 32});
    enum {
        DTYPE = 4,
        ROWS = 12,
        COLUMNS = 20,
        LAYOUT = 28,
        STORED = 32,
        WORDS = 36,
        BITS = 40,
        GROUP = 48,
        SCALING = 56
    };
    static const struct {
        uint32_t offset;
        uint32_t value;
        bool is_known;
    } cases[] = {
        {DTYPE, TVMB_I32},
        {DTYPE, TVMB_F64},
        {LAYOUT, 0x302},
        {STORED, TVMB_F16},
        {WORDS, 0},
        {WORDS, 2},
        {BITS, 3},
        {GROUP, 0},
        {GROUP, 8},
        {GROUP, 48},
        {GROUP, 512},
        {GROUP + 4, 1},
        {SCALING, 3},
        {ROWS, 41, true},
        {ROWS + 4, 1, true},
        {COLUMNS, 33, true},
        {COLUMNS + 4, UINT32_MAX, true},
        {COLUMNS + 4, INT32_MAX, true},
        {BITS, 8, true},
        {GROUP, 16, true},
        {SCALING, SCALING_FULL, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_file file = file_of(&(image){.constants = &constant, .constant_count = 1});
        assert_ok(try_loading(file.bytes, file.size, true));
        memcpy(file.bytes + file.table[SECTION_CONSTANTS].offset + cases[i].offset, &cases[i].value,
               sizeof cases[i].value);
        repair_checksums(&file);
        assert_fails(try_loading(file.bytes, file.size, false),
                     cases[i].is_known ? TVMB_INVALID_MODEL : TVMB_UNSUPPORTED,
                     cases[i].is_known ? "does not match its shape" : "is stored in a way");
        free(file.bytes);
    }
}

static void a_missing_section_is_refused(void **state)
{
    (void)state;
    test_file file = file_of(sample());
    file.table[SECTION_METADATA] = (section_entry){1000, SECTION_OPTIONAL};
    repair_checksums(&file);
    assert_fails(try_loading(file.bytes, file.size, false), TVMB_INVALID_MODEL,
                 "no metadata section");
    free(file.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reading_a_file_and_writing_it_again_gives_the_same_bytes),
        cmocka_unit_test(equal_weights_are_stored_once_aligned_and_used_in_place),
        cmocka_unit_test(a_saved_file_keeps_its_signature_and_metadata),
        cmocka_unit_test(misaligned_bytes_are_copied_and_list_as_they_were_assembled),
        cmocka_unit_test(foreign_files_are_named_for_what_they_are),
        cmocka_unit_test(every_truncation_is_reported_as_one),
        cmocka_unit_test(every_section_cut_short_is_refused),
        cmocka_unit_test(a_changed_byte_fails_a_checksum_and_weights_only_on_request),
        cmocka_unit_test(an_unknown_section_is_skipped_only_if_optional),
        cmocka_unit_test(each_bad_field_has_its_own_message),
        cmocka_unit_test(damaged_narrow_weights_are_refused),
        cmocka_unit_test(a_missing_section_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
