#include "runtime/device.h"

#include "formats/convert.h"

enum { PIECE = 8192 }; /* elements converted at a time */

/* What "auto" stands for. */
static const char *choose(Device *device, Registry *registry) {
    const char *preferred = "cuda", *otherwise = "cpu";
    const Plugin *plugin;
    ThError why;
    ThStatus status = registry_has(registry, preferred)
                          ? registry_find(registry, TH_KIND_BACKEND, preferred, &plugin, &why)
                          : th_refuse(&why, "%s.so is not installed", preferred);
    if (status == TH_OK && plugin->backend.probe)
        status = plugin->backend.probe(&why);
    if (status == TH_OK)
        return preferred;
    snprintf(device->why_chosen, sizeof device->why_chosen, " (device \"auto\": %s)", why.message);
    return otherwise;
}

ThStatus device_open(Device *device, Host *host, ThError *error) {
    Section section = {.config = &host->config, .name = "backend"};
    const Plugin *plugin;
    *device = (Device){.host_threads = host->services.threads};
    const char *name =
        strcmp(host->device, "auto") != 0 ? host->device : choose(device, &host->registry);
    TH_TRY(th_within("device",
                     registry_find(&host->registry, TH_KIND_BACKEND, name, &plugin, error), error));
    TH_TRY(config_section(&host->config, section.name, &section.json, error));
    if (json_object_get(section.json, "plugin"))
        return th_refuse(error, "backend.plugin: unknown key; \"device\" chooses the back end");
    /* On a copy: with this back end's defaults filled in, the run's config would suit no other. */
    if (!(section.json = json_copy(section.json)))
        return th_out_of_memory(error);
    ThStatus status =
        instance_start(&device->instance, host, TH_KIND_BACKEND, section, name, error);
    json_decref(section.json);
    TH_TRY(status);
    device->backend = &plugin->backend;
    device->self = device->instance.self;
    device->name = plugin->name;
    return TH_OK;
}

void device_close(Device *device) {
    instance_stop(&device->instance);
}

ThDtype device_dtype(const Device *device, ThDtype dtype) {
    if (dtype <= TH_I64 || dtype == TH_F64)
        return dtype;
    return th_dtype_is_float(dtype) ? device->backend->real : TH_I64;
}

bool device_holds_bfloat16(const Device *device) {
    return device->backend->has_narrow_types || device->backend->widens_bfloat16;
}

bool device_rounds_factors(const Device *device, ThDtype dtype) {
    return dtype && device->backend->rounds_factors &&
           device->backend->rounds_factors(device->self, dtype);
}

ThStatus device_allocate(const Device *device, int64_t bytes, void **memory, ThError *error) {
    *memory = NULL;
    return device->backend->allocate(device->self, th_max_int(bytes, 1), memory, error);
}

void device_release(const Device *device, void *memory) {
    if (memory)
        device->backend->release(device->self, memory);
}

ThStatus device_upload(const Device *device, void *to, ThDtype to_dtype, const void *from,
                       ThDtype from_dtype, int64_t count, ThError *error) {
    int64_t size = th_dtype_size(to_dtype);
    if (to_dtype == from_dtype)
        return count ? device->backend->upload(device->self, to, from, count * size, error) : TH_OK;
    double piece[PIECE];
    for (int64_t done = 0; done < count; done += PIECE) {
        int64_t now = th_min_int(count - done, PIECE);
        elements_convert(piece, to_dtype, (const char *)from + done * th_dtype_size(from_dtype),
                         from_dtype, now);
        TH_TRY(device->backend->upload(device->self, (char *)to + done * size, piece, now * size,
                                       error));
    }
    return TH_OK;
}

ThStatus device_download(const Device *device, void *to, ThDtype to_dtype, const void *from,
                         ThDtype from_dtype, int64_t count, ThError *error) {
    int64_t size = th_dtype_size(from_dtype);
    if (to_dtype == from_dtype)
        return count ? device->backend->download(device->self, to, from, count * size, error)
                     : TH_OK;
    double piece[PIECE];
    for (int64_t done = 0; done < count; done += PIECE) {
        int64_t now = th_min_int(count - done, PIECE);
        TH_TRY(device->backend->download(device->self, piece, (const char *)from + done * size,
                                         now * size, error));
        elements_convert((char *)to + done * th_dtype_size(to_dtype), to_dtype, piece, from_dtype,
                         now);
    }
    return TH_OK;
}
