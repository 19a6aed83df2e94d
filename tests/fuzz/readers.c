#include <trainhost/text.h>
#include <unistd.h>

#include "datasets/video/decoding/exif.h"
#include "formats/tensor_listing.h"
#include "fuzz/fuzz.h"
#include "loggers/wandb/netrc.h"
#include "loggers/wandb/python_json.h"
#include "plugins/instance.h"
#include "ranks/place.h"
#include "train/settings.h"

/* ---- Tensor files ---- */

/* A view may repeat one element a great many times, and is right to cost the memory. */
enum { MOST_ELEMENTS_READ = 1 << 16 };

static ThStatus read_entries(const TensorFile *file, ThError *error) {
    static double values[MOST_ELEMENTS_READ];
    for (int64_t i = 0, left = MOST_ELEMENTS_READ; i < file->entries.count; i++) {
        const TensorEntry *entry = &file->entries.items[i];
        int64_t count = th_shape_count(&entry->shape);
        if (count > left)
            continue;
        left -= count;
        TH_TRY(tensor_file_read(file, entry, entry->dtype, values, error));
        TH_TRY(tensor_file_read(file, entry, TH_F32, values, error));
        TH_TRY(tensor_file_read_span(file, entry, (Span){count / 2, count / 3}, TH_I64, values,
                                     error));
    }
    return TH_OK;
}

static ThStatus pass_over(void *context, const ThStored *item, ThError *error) {
    return TH_OK;
}

ThStatus read_tensor_file(const char *path, Content content, ThError *error) {
    TensorFile file;
    ThStatus status = tensor_file_open(&file, path, error);
    if (status == TH_OK)
        status = read_entries(&file, error);
    if (status == TH_OK)
        status = tensor_file_list(path, pass_over, NULL, error);
    /* Not every sound file is one of weights. */
    if (status == TH_OK && tensor_file_select_weights(&file, NULL, error) == TH_FAILED)
        status = TH_FAILED;
    tensor_file_close(&file);
    return status;
}

/* ---- Configs. Their plugins read their options, but are not started ---- */

static ThStatus configure(Host *host, ThKind kind, json_t *json, ThError *error) {
    if (!json_object_get(json, "plugin"))
        return TH_OK;
    Instance instance;
    ThStatus status = instance_configure(
        &instance, host, kind, (Section){&host->config, json, kind_name(kind)}, NULL, error);
    if (status == TH_OK)
        status = options_write(json, &instance.plugin->options, instance.self, error);
    instance_stop(&instance);
    return status;
}

static ThStatus read_sections(Host *host, ThError *error) {
    TrainSettings settings;
    json_t *section;
    TH_TRY(host_read_settings(host, error));
    TH_TRY(settings_read(host, &settings, error));
    for (ThKind kind = TH_KIND_MODEL; kind <= TH_KIND_SCHEDULER; kind++) {
        TH_TRY(config_section(&host->config, kind_name(kind), &section, error));
        TH_TRY(configure(host, kind, section, error));
    }
    TH_TRY(config_list(&host->config, "averaging", &section, error));
    TH_TRY(configure(host, TH_KIND_AVERAGER, json_array_get(section, 0), error));

    char *text = json_to_text(host->config.root);
    json_t *again = json_loads(text, 0, NULL);
    bool is_same = json_equal(again, host->config.root);
    memory_free(text);
    json_decref(again);
    return is_same ? TH_OK : th_fail(error, "the config is not read back as it was written");
}

ThStatus read_config(const char *path, Content content, ThError *error) {
    Host host;
    ThStatus status = host_open(&host, path, error);
    if (status == TH_OK)
        status = read_sections(&host, error);
    host_close(&host);
    return status;
}

ThStatus read_overrides(const char *path, Content content, ThError *error) {
    Host host;
    ThStatus status = host_open(&host, NULL, error);
    for (char *line; status == TH_OK && (line = th_next_line(&content.bytes));)
        status = config_override(&host.config, line, error);
    if (status == TH_OK)
        status = read_sections(&host, error);
    host_close(&host);
    return status;
}

/* ---- The rest ---- */

/* A launcher's variables, one a line. */
ThStatus read_environment(const char *path, Content content, ThError *error) {
    char *variables[32] = {0}, **real = environ;
    for (int64_t i = 0; i < TH_COUNT(variables) - 1; i++)
        variables[i] = th_next_line(&content.bytes);
    environ = variables;
    ThStatus status = place_find(&(Place){0}, error);
    environ = real;
    return status;
}

ThStatus read_netrc(const char *path, Content content, ThError *error) {
    const char *password = netrc_password(content.bytes, "localhost:8080");
    return password && strlen(password) > 0 ? TH_OK : th_refuse(error, "it has no password");
}

ThStatus read_python_json(const char *path, Content content, ThError *error) {
    json_t *value = python_load(content.bytes);
    json_decref(value);
    return value ? TH_OK : th_refuse(error, "it is not JSON");
}

ThStatus read_exif(const char *path, Content content, ThError *error) {
    AVPacket file = {.data = (uint8_t *)content.bytes, .size = (int)content.size};
    bool is_png = path_has_ending(path, ".png");
    return exif_display_matrix(&file, is_png ? AV_CODEC_ID_PNG : AV_CODEC_ID_WEBP)
               ? TH_OK
               : th_refuse(error, "it is not turned");
}
