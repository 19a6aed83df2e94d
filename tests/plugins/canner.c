/* A model that only prepares: it stores each sample's "x" and a draw, and can be made to stop. */
#include <signal.h>
#include <trainhost/model.h>
#include <trainhost/random.h>

typedef struct Canner {
    const char *recipe;
    double stops_at;
    int64_t signal;
} Canner;

static const ThOption options[] = {
    TH_STRING(Canner, recipe, "plain", "What its results depend on"),
    TH_FLOAT(Canner, stops_at, -1, "The value of the sample that it raises the signal in"),
    TH_INT(Canner, signal, SIGTERM, "That signal"),
};

static void forward(const void *self, ThScope s) {
    (void)self;
    (void)s;
}

/* The host leaves signals to a thread of their own, which would hear of it at some later time. */
static void hear_now(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
}

static ThStatus prepare_sample(const Canner *canner, ThPreparation *job, ThError *error) {
    ThArray x = *th_batch_find(job->sample, "x");
    TH_TRY(th_batch_add_copy(job->tensors, "", x, x.shape, error));
    TH_TRY(job->store(job, "bare", "bare", error));
    if (*(const float *)x.data == canner->stops_at)
        hear_now((int)canner->signal);
    TH_TRY(th_batch_add_int(job->tensors, "draw", th_random_below(job->key, 0, 1 << 30), error));
    TH_TRY(job->store(job, "named", "named", error));
    TH_TRY(job->note_text(job, "text", th_name("\"%g\"\n", *(const float *)x.data).text, error));
    return job->note_shape(job, "shape", x.shape, error);
}

static ThStatus prepare(const void *self, ThPreparation *job, ThError *error) {
    job->recipe = ((const Canner *)self)->recipe;
    TH_TRY(job->next(job, error));
    while (job->sample) {
        TH_TRY(prepare_sample(self, job, error));
        TH_TRY(job->next(job, error));
    }
    TH_TRY(th_batch_add_int(job->tensors, "answer", 42, error));
    return job->store_shared(job, "shared.pt", error);
}

TH_MODEL_PLUGIN("canner", Canner, options, .forward = forward, .prepare = prepare)
