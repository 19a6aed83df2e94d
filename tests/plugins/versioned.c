/* A scheduler that claims the ABI version in TEST_ABI, such as "2.0". */
#include <trainhost/scheduler.h>

static void halve(const void *self, const ThProgress *progress, ThRates *rates) {
    (void)self;
    (void)progress;
    rates->lr /= 2;
}

TH_EXPORT const ThPlugin *trainhost_plugin(void);

const ThPlugin *trainhost_plugin(void) {
    static ThScheduler table = {.size = sizeof table, .schedule = halve};
    static ThPlugin plugin = {sizeof plugin,     TH_ABI_MAJOR, TH_ABI_MINOR,
                              TH_KIND_SCHEDULER, "versioned",  &table};
    char *claim = getenv("TEST_ABI");
    if (claim) {
        plugin.abi_major = (uint32_t)strtol(claim, &claim, 10);
        plugin.abi_minor = (uint32_t)strtol(claim + 1, NULL, 10);
    }
    if (getenv("TEST_SHORT_TABLE"))
        table.size = offsetof(ThScheduler, schedule);
    return &plugin;
}
