/* weights list and convert. */
#include "cli/weights.h"

#include "support/message.h"
#include "weights/locate.h"

static ThStatus read_float_dtype(const char *name, ThDtype *dtype, ThError *error) {
    static const char *const short_names[] = {
        [TH_F32] = "fp32", [TH_F64] = "fp64", [TH_F16] = "fp16", [TH_BF16] = "bf16"};
    for (*dtype = TH_F32; *dtype <= TH_BF16; ++*dtype)
        if (!strcmp(name, th_dtype_name(*dtype)) || !strcmp(name, short_names[*dtype]))
            return TH_OK;
    return th_refuse(error, "--dtype takes float64, float32, float16 or bfloat16, not \"%s\"",
                     name);
}

ThStatus destination_read(Destination *to, const char *path, const Arguments *arguments,
                          ThError *error) {
    const char *dtype = argument(arguments, "--dtype");
    *to = (Destination){path};
    if (dtype)
        TH_TRY(read_float_dtype(dtype, &to->float_dtype, error));
    TH_TRY(tensor_file_check_ending(path, error));
    if (path_exists(path) && !argument(arguments, "--overwrite"))
        return th_refuse(error, "%s exists; add --overwrite to replace it", path);
    return folder_check_writable(path_folder(path).text, error);
}

static ThStatus open_input(TensorFile *file, const Arguments *arguments, bool is_whole,
                           ThError *error) {
    const char *path = arguments->inputs.items[0], *use = argument(arguments, "--use");
    if (!is_whole)
        return weights_open(file, path, use, argument(arguments, "--key"), error);
    TH_TRY(weights_open_whole(file, path, use, error));
    for (int64_t i = 0; i < file->unreadable.count; i++) {
        const Unreadable *item = &file->unreadable.items[i];
        if (!item->name[0])
            return th_refuse(error, "%s holds %s, which cannot be read%s", path, item->what,
                             item->is_tensor ? "" : "; save a state_dict() instead");
        if (item->is_tensor)
            message(TH_WARNING, "%s is left out: it is %s", item->name, item->what);
    }
    return TH_OK;
}

/* ---- list ---- */

/* A name may hold line breaks or a terminal's escape codes. */
static void print_name(const char *name, int64_t width) {
    for (const char *c = name; *c; c++)
        putchar((unsigned char)*c < ' ' || *c == 0x7f ? '?' : *c);
    printf("%*s", (int)(width - (int64_t)strlen(name)), "");
}

static void print_entries(const TensorFile *file) {
    int64_t width = 0, elements = 0, bytes = 0;
    for (int64_t i = 0; i < file->entries.count; i++)
        width = th_max_int(width, (int64_t)strlen(entry_title(&file->entries.items[i])));
    for (int64_t i = 0; i < file->entries.count; i++) {
        const TensorEntry *entry = &file->entries.items[i];
        print_name(entry_title(entry), width);
        printf("  %-8s  %s\n", th_dtype_name(entry->dtype), th_shape_text(&entry->shape).text);
        elements += th_shape_count(&entry->shape);
        bytes += th_shape_count(&entry->shape) * th_dtype_size(entry->dtype);
    }
    fflush(stdout); /* so that the total comes last */
    message(TH_INFO, "%lld tensor%s, %s elements, %s", (long long)file->entries.count,
            file->entries.count == 1 ? "" : "s", format_count(elements).text,
            format_bytes(bytes).text);
}

static ThStatus list(Host *host, const Arguments *arguments, ThError *error) {
    (void)host;
    if (arguments->inputs.count != 1)
        return th_refuse(error, "weights list takes one file or folder; see --help");
    TensorFile file;
    bool is_whole = !argument(arguments, "--key") && !argument(arguments, "--use");
    ThStatus status = open_input(&file, arguments, is_whole, error);
    if (status == TH_OK)
        print_entries(&file);
    tensor_file_close(&file);
    return status == TH_OK && ferror(stdout) ? th_fail(error, "cannot write to standard output")
                                             : status;
}

const Command weights_list_command = {
    .name = "weights list",
    .summary = "Prints the names, types and shapes in a tensor file or a checkpoint",
    .inputs = "WEIGHTS",
    .example = "weights list epoch-30.pt",
    .flags = (const Flag[]){USE_FLAG, KEY_FLAG, {0}},
    .run = list,
};

/* ---- convert ---- */

static ThStatus convert(Host *host, const Arguments *arguments, ThError *error) {
    (void)host;
    bool is_whole = argument(arguments, "--all");
    if (arguments->inputs.count != 2)
        return th_refuse(error, "name the weights to read and the file to write; see --help");
    if (is_whole && argument(arguments, "--key"))
        return th_refuse(error, "--all keeps every tensor, so it cannot go with --key");
    Destination to;
    TH_TRY(destination_read(&to, arguments->inputs.items[1], arguments, error));
    TensorFile file;
    ThStatus status = open_input(&file, arguments, is_whole, error);
    if (status == TH_OK)
        status = weights_copy(&file, to, error);
    if (status == TH_OK)
        puts(to.path);
    tensor_file_close(&file);
    return status;
}

const Command weights_convert_command = {
    .name = "weights convert",
    .summary = "Copies weights from any tensor file or checkpoint to .safetensors or .pt",
    .inputs = "IN OUT",
    .example = "weights convert epoch-30.pt model.safetensors",
    .flags = (const Flag[]){USE_FLAG,
                            KEY_FLAG,
                            {"--all", NULL, "Keeps every tensor, under its path joined with /"},
                            OVERWRITE_FLAG,
                            {0}},
    .run = convert,
};
