/* The CPU time that a dataset takes for a training sample, as its cache fills.
 *
 *     build/bench/read_samples DATASET OPTIONS_AS_JSON COUNT... */
#include <time.h>

#include "data/batch.h"
#include "plugins/instance.h"
#include "support/message.h"

static ThStatus time_samples(const Instance *dataset, uint64_t first, uint64_t count,
                             ThError *error) {
    const ThDataset *table = &dataset->plugin->dataset;
    clock_t start = clock();
    for (uint64_t i = first; i < first + count; i++) {
        ThSampleRequest request = {sizeof request, (int64_t)i % table->count(dataset->self), i,
                                   true};
        Batch sample = batch_new();
        ThStatus status = table->read(dataset->self, &request, &sample.handle, error);
        batch_clear(&sample);
        TH_TRY(status);
    }
    printf("samples %llu to %llu: %.3g ms each\n", (unsigned long long)first + 1,
           (unsigned long long)first + count,
           1000 * (double)(clock() - start) / CLOCKS_PER_SEC / (double)count);
    return TH_OK;
}

int main(int count, char **words) {
    if (count < 4) {
        fputs("Usage: read_samples DATASET OPTIONS_AS_JSON COUNT...\n", stderr);
        return TH_BAD_INPUT;
    }
    Host host;
    Instance dataset = {0};
    ThError error;
    ThStatus status = host_open(&host, NULL, &error);
    if (status == TH_OK)
        status = instance_start_named(&dataset, &host, TH_KIND_DATASET, words[1], words[2], &error);
    uint64_t done = 0;
    for (int i = 3; status == TH_OK && i < count; i++) {
        uint64_t samples = strtoull(words[i], NULL, 10);
        status = time_samples(&dataset, done, samples, &error);
        done += samples;
    }
    if (status != TH_OK)
        message_error(&error);
    instance_stop(&dataset);
    host_close(&host);
    return status;
}
