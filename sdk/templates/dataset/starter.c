/* A dataset counts its samples and reads any one of them. The host shuffles, batches and resumes.
 * This one makes up points on rings, labelled by their ring. To read files, add a TH_PATH option,
 * list them in `start`, and free the list in `stop`. */
#include <trainhost/dataset.h>

typedef struct Dataset {
    int64_t count, rings;
    double noise;
} Dataset;

/* The keys of the config's "dataset" section. */
static const ThOption options[] = {
    TH_INT(Dataset, count, 4096, "Number of points", .range = TH_POSITIVE),
    TH_INT(Dataset, rings, 3, "Number of rings", .range = TH_POSITIVE),
    TH_FLOAT(Dataset, noise, 0.1, "How far training moves a point", .range = TH_NON_NEGATIVE),
};

/* Facts reach the model, and are saved with its weights. */
static ThStatus start(void *self, const ThHost *host, ThError *error) {
    const Dataset *dataset = self;
    return th_set_fact_number(host, "classes", (double)dataset->rings, error);
}

static int64_t count(const void *self) {
    const Dataset *dataset = self;
    return dataset->count;
}

/* Many threads call this at once, so it changes nothing but `sample`. Its random numbers come from
 * the request's key, so that a resumed run sees the same ones. */
static ThStatus read_sample(const void *self, const ThSampleRequest *request, ThBatch *sample,
                            ThError *error) {
    const Dataset *dataset = self;
    int64_t ring = request->index % dataset->rings;
    double angle = 2 * TH_PI * (double)request->index / (double)dataset->count;
    double radius = (double)ring + 1;
    if (request->training)
        radius += dataset->noise * th_random_normal(request->key, 0);

    float *point = th_batch_add(sample, "point", TH_F32, TH_SHAPE(2), error);
    if (!point)
        return TH_FAILED;
    point[0] = (float)(radius * cos(angle));
    point[1] = (float)(radius * sin(angle));
    return th_batch_add_int(sample, "label", ring, error);
}

TH_DATASET_PLUGIN("starter", Dataset, options, .summary = "Points on rings", .start = start,
                  .count = count, .read = read_sample)
