/* A dataset whose samples are known: "x" is [v, 2v] for each v of `values`. */
#include <trainhost/dataset.h>

typedef struct Numbers {
    ThFloats values;
    ThInts bad;
    int64_t buckets, per_origin;
} Numbers;

static const ThOption options[] = {
    TH_FLOATS(Numbers, values, "[1, 2, 3, 4]", "One for each sample", .range = "[-inf, inf]"),
    TH_INTS(Numbers, bad, "[]", "Samples that cannot be read"),
    TH_INT(Numbers, buckets, 1, "Sample i is in bucket i mod this"),
    TH_INT(Numbers, per_origin, 1, "So many neighbours come from one file"),
};

static int64_t count(const void *self) {
    return ((const Numbers *)self)->values.count;
}

static void describe(const void *self, int64_t index, ThSampleInfo *info) {
    const Numbers *numbers = self;
    info->bucket = index % numbers->buckets;
    info->origin = index / numbers->per_origin;
}

static double pad_value(const void *self, const char *field) {
    (void)self;
    return strcmp(field, "ragged") ? 0 : -1;
}

static ThStatus read_sample(const void *self, const ThSampleRequest *request, ThBatch *sample,
                            ThError *error) {
    const Numbers *numbers = self;
    int64_t index = request->index;
    for (int64_t i = 0; i < numbers->bad.count; i++)
        if (numbers->bad.items[i] == index)
            return th_refuse(error, "sample %lld is unreadable", (long long)index);
    float *x = th_batch_add(sample, "x", TH_F32, TH_SHAPE(2), error);
    int32_t *ragged = th_batch_add(sample, "ragged", TH_I32, TH_SHAPE(2, index + 1), error);
    if (!x || !ragged)
        return TH_FAILED;
    x[0] = (float)numbers->values.items[index];
    x[1] = 2 * x[0];
    for (int32_t i = 0; i < 2 * (index + 1); i++)
        ragged[i] = i;
    return th_batch_add_int(sample, "index", index, error);
}

TH_DATASET_PLUGIN("numbers", Numbers, options, .count = count, .read = read_sample,
                  .describe = describe, .pad_value = pad_value)
