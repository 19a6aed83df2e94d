/* The back end in use, and copies between its memory and the host's. */
#ifndef CORE_RUNTIME_DEVICE_H
#define CORE_RUNTIME_DEVICE_H

#include "plugins/instance.h"

typedef struct Device {
    Instance instance;
    const ThBackend *backend;
    void *self;
    const char *name;
    int64_t host_threads; /* that may work out what is uploaded */
    char why_chosen[512]; /* to follow the name where "auto" found no accelerator; else empty */
} Device;

/* The one that the config's "device" names, with the options of its "backend" section. Call
 * device_close whatever the result. */
ThStatus device_open(Device *device, Host *host, ThError *error);
void device_close(Device *device);

/* The type that holds a tensor of this type on the device. */
ThDtype device_dtype(const Device *device, ThDtype dtype);
/* Whether frozen weights can lie on it in that type. */
bool device_holds_bfloat16(const Device *device);
/* See `rounds_factors` of ThBackend. False for the type 0. */
bool device_rounds_factors(const Device *device, ThDtype dtype);

ThStatus device_allocate(const Device *device, int64_t bytes, void **memory, ThError *error);
/* NULL is allowed. */
void device_release(const Device *device, void *memory);

/* Both convert `count` elements on the way. */
ThStatus device_upload(const Device *device, void *to, ThDtype to_dtype, const void *from,
                       ThDtype from_dtype, int64_t count, ThError *error);
ThStatus device_download(const Device *device, void *to, ThDtype to_dtype, const void *from,
                         ThDtype from_dtype, int64_t count, ThError *error);

#endif
