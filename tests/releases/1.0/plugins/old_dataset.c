/* A text file as windows of bytes, each with the bytes that follow as its targets. */
#include <trainhost/dataset.h>

typedef struct Text {
    const char *path;
    int64_t length;
    const ThHost *host;
    char *bytes;
    int64_t windows;
} Text;

static const ThOption options[] = {
    TH_PATH(Text, path, NULL, "A text file", .required = true),
    TH_INT(Text, length, 64, "Bytes in a window", .range = TH_POSITIVE),
};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Text *text = self;
    text->host = host;
    TH_TRY(host->read_text(host, text->path, INT32_MAX, &text->bytes, error));
    text->windows = ((int64_t)strlen(text->bytes) - 1) / text->length;
    if (text->windows <= 0)
        return th_refuse(error, "%s is too short for one window; lower length", text->path);
    return th_set_fact_number(host, "context", (double)text->length, error);
}

static void stop(void *self) {
    Text *text = self;
    text->host->free_text(text->host, text->bytes);
}

static int64_t count(const void *self) {
    return ((const Text *)self)->windows;
}

static ThStatus read_window(const void *self, const ThSampleRequest *request, ThBatch *sample,
                            ThError *error) {
    const Text *text = self;
    const uint8_t *window = (const uint8_t *)text->bytes + request->index * text->length;
    int64_t *tokens = th_batch_add(sample, "tokens", TH_I64, TH_SHAPE(text->length), error);
    int64_t *targets = th_batch_add(sample, "targets", TH_I64, TH_SHAPE(text->length), error);
    if (!tokens || !targets)
        return TH_FAILED;
    for (int64_t i = 0; i < text->length; i++) {
        tokens[i] = window[i];
        targets[i] = window[i + 1];
    }
    return TH_OK;
}

TH_DATASET_PLUGIN("old_dataset", Text, options, .summary = "Windows of a text file", .start = start,
                  .stop = stop, .count = count, .read = read_window)
