#include "support/communicator.h"

#include "support/workbench.h"

enum { COUNT = 3 };

static ThStatus broadcast_to_nobody(const ThBootstrap *bootstrap, void *data, int64_t bytes,
                                    ThError *error) {
    return TH_OK;
}

static void check_copy(const Device *device, const Instance *communicator,
                       ThCollective collective) {
    const ThCommunicator *table = &communicator->plugin->communicator;
    float values[2 * COUNT] = {1.5F, -2, (float)collective.kind}, *memory;
    int64_t ticket;
    EXPECT_OK(device_allocate(device, sizeof values, (void **)&memory, &error));
    EXPECT_OK(device_upload(device, memory, TH_F32, values, TH_F32, TH_COUNT(values), &error));
    collective.send = memory;
    collective.receive = memory + COUNT;
    collective.stream = device->backend->stream(device->self);
    EXPECT_OK(table->begin(communicator->self, &collective, &ticket, &error));
    EXPECT_OK(table->await(communicator->self, ticket, collective.stream, &error));
    for (bool is_done = false; !is_done;)
        EXPECT_OK(table->poll(communicator->self, &is_done, &error));
    EXPECT_OK(
        device_download(device, values + COUNT, TH_F32, memory + COUNT, TH_F32, COUNT, &error));
    assert_memory_equal(values, values + COUNT, COUNT * sizeof(float));
    device_release(device, memory);
}

void check_communicator_alone(const char *backend) {
    Workbench bench;
    Instance communicator;
    const Plugin *plugin;
    EXPECT_OK(workbench_open(&bench, backend, 1, NULL, &error));
    const char *name = bench.device.backend->communicator;
    Path path = path_format("%s/%s.so", path_folder(backend).text, name);
    EXPECT_OK(registry_load_file(&bench.host.registry, path.text, &plugin, &error));
    EXPECT_OK(
        instance_start_named(&communicator, &bench.host, TH_KIND_COMMUNICATOR, name, NULL, &error));

    ThBootstrap bootstrap = {sizeof bootstrap, broadcast_to_nobody};
    int64_t groups[2] = {0};
    EXPECT_OK(plugin->communicator.connect(communicator.self, &bootstrap, &error));
    EXPECT_OK(plugin->communicator.split(communicator.self, 0, &groups[1], &error));
    for (int64_t i = 0; i < TH_COUNT(groups); i++)
        for (ThCollectiveKind kind = TH_ALL_REDUCE; kind <= TH_BROADCAST; kind++)
            check_copy(&bench.device, &communicator,
                       (ThCollective){sizeof(ThCollective), kind, .dtype = TH_F32,
                                      .group = groups[i], .count = COUNT});
    instance_stop(&communicator);
    workbench_close(&bench);
}
