/* The first bytes of well-known kinds of file. */
#include "kernels/base/magic.h"

#include "kernels/base/status.h"

#include <string.h>

typedef struct file_kind {
    const char *name;
    const char *advice;
} file_kind;

static const char unpack[] = "unpack it first";
static const char use_the_source[] = "tvmb compiles ONNX, StableHLO, .pt2 and JSON models";
static const char give_as_input[] = "it can be an input of `tvmb run`";
static const char export_first[] = "export the model with torch.export or torch.onnx.export";
static const char save_as_utf8[] = "save it as UTF-8";

static const struct {
    size_t offset;
    const char *bytes;
    file_kind kind;
} signatures[] = {
    {0, "\x89TVMB", {"a .tvmb file", "it is already compiled, and `tvmb run` takes it"}},
    {0, "\x93NUMPY", {"a .npy file", give_as_input}},
    {0, "\xff\xfe", {"UTF-16 text", save_as_utf8}},
    {0, "\xfe\xff", {"UTF-16 text", save_as_utf8}},
    {0, "\x1f\x8b", {"a gzip file", unpack}},
    {0, "BZh", {"a bzip2 file", unpack}},
    {0, "\3757zXZ", {"an xz file", unpack}},
    {0, "\x28\xb5\x2f\xfd", {"a zstd file", unpack}},
    {0, "\x80\x02\x8a\x0a", {"a PyTorch checkpoint", export_first}},
    {0, "\x80\x02", {"a Python pickle", "tvmb reads none"}},
    {0, "\x80\x03", {"a Python pickle", "tvmb reads none"}},
    {0, "\x80\x04", {"a Python pickle", "tvmb reads none"}},
    {0, "\x80\x05", {"a Python pickle", "tvmb reads none"}},
    {0, "GGUF", {"a GGUF file", use_the_source}},
    {0, "\x89HDF", {"an HDF5 file", use_the_source}},
    {4, "TFL3", {"a TensorFlow Lite model", use_the_source}},
    {4, "ORTM", {"an ONNX Runtime .ort file", use_the_source}},
};

bool magic_at(byte_span content, size_t offset, const char *bytes)
{
    size_t size = strlen(bytes);
    return content.size >= offset + size && memcmp(content.data + offset, bytes, size) == 0;
}

/* By its first member, whose name follows a header of 30 bytes. */
static file_kind identify_zip(byte_span content)
{
    size_t end = content.size < 30 ? 0 : 30 + content.data[26] + 256 * (size_t)content.data[27];
    if (end && magic_at(content, end - strlen(".npy"), ".npy"))
        return (file_kind){"a .npz file", give_as_input};
    if (end && magic_at(content, end - strlen("/data.pkl"), "/data.pkl"))
        return (file_kind){"a PyTorch checkpoint", export_first};
    return (file_kind){"a zip archive", "unpack it, unless it is PyTorch's and you trust it: then "
                                        "name it *.pt2, or *.pt for TorchScript in Python"};
}

static bool is_tar(byte_span content)
{
    return content.size >= 512 && (memcmp(content.data + 257, "ustar\00000", 8) == 0 ||
                                   memcmp(content.data + 257, "ustar  ", 8) == 0);
}

static bool is_markup(byte_span content)
{
    size_t at = magic_at(content, 0, "\xef\xbb\xbf") ? 3 : 0;
    while (at < content.size && content.data[at] && strchr(" \t\r\n", content.data[at]))
        at++;
    return magic_at(content, at, "<!") || magic_at(content, at, "<?xml") ||
           magic_at(content, at, "<html") || magic_at(content, at, "<HTML");
}

/* With no byte-order mark, every other byte of its ASCII is zero. */
static bool is_unmarked_utf16(byte_span content)
{
    for (size_t at = 0; at < 8; at += 2) {
        if (at + 1 >= content.size || !content.data[at] == !content.data[at + 1] ||
            !content.data[at] != !content.data[0])
            return false;
    }
    return true;
}

static file_kind identify(byte_span content)
{
    /* This starts with a length, whose low bytes may be any signature. */
    if (content.size > 8 && memcmp(content.data + 4, "\0\0\0\0{", 5) == 0)
        return (file_kind){"a safetensors file", "it holds tensors, but no graph"};
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (magic_at(content, signatures[i].offset, signatures[i].bytes))
            return signatures[i].kind;
    }
    if (magic_at(content, 0, "PK\3\4"))
        return identify_zip(content);
    if (is_tar(content))
        return (file_kind){"a tar archive", unpack};
    if (is_markup(content))
        return (file_kind){"an HTML or XML page",
                           "if it was downloaded, use the link to the raw file"};
    if (is_unmarked_utf16(content))
        return (file_kind){"UTF-16 text", save_as_utf8};
    return (file_kind){0};
}

tvmb_status magic_refuse(byte_span content, const char *wanted)
{
    if (content.size == 0)
        return status_error(TVMB_INVALID_MODEL, "the file is empty");
    file_kind kind = identify(content);
    if (!kind.name)
        return file_refuse_lfs_pointer(content);
    return status_error(TVMB_INVALID_MODEL, "this is %s, not %s; %s", kind.name, wanted,
                        kind.advice);
}
