#include "support/workbench.h"

#include "support/testing.h"

ThStatus workbench_open(Workbench *bench, const char *device, int64_t threads, const char *setting,
                        ThError *error) {
    *bench = (Workbench){.store = store_new(&bench->device), .executor = {&bench->device}};
    setenv("TRAINHOST_PLUGIN_PATH", relocated(TEST_PLUGIN_DIR).text, 1);
    TH_TRY(host_open(&bench->host, NULL, error));
    if (setting)
        TH_TRY(config_override(&bench->host.config, setting, error));
    const Plugin *plugin = NULL;
    if (strchr(device, '/'))
        TH_TRY(registry_load_file(&bench->host.registry, device, &plugin, error));
    bench->host.device = plugin ? plugin->name : device;
    bench->host.services.threads = threads;
    return device_open(&bench->device, &bench->host, error);
}

void workbench_close(Workbench *bench) {
    executor_free(&bench->executor);
    store_free(&bench->store);
    device_close(&bench->device);
    host_close(&bench->host);
}
