/* A logger whose library, once loaded, removes the file "not-loaded" of the working directory. */
#include <trainhost/logger.h>
#include <unistd.h>

typedef struct Canary {
    int64_t unused;
} Canary;

static const ThOption options[] = {TH_INT(Canary, unused, 0, "Has no effect")};

__attribute__((constructor)) static void note_loading(void) {
    unlink("not-loaded");
}

static ThStatus pass_over(void *self, const ThRecord *record, ThError *error) {
    (void)self;
    (void)record;
    (void)error;
    return TH_OK;
}

TH_LOGGER_PLUGIN("canary", Canary, options, .summary = "Tells that it was loaded", .log = pass_over)
