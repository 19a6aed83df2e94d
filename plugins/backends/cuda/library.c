/* NVIDIA's libraries take hundreds of megabytes, so they are opened only once they are needed. */
#include <dlfcn.h>

#include "gpu.h"

ThStatus library_open(const char *file, const LibraryFunction *functions, int64_t count,
                      ThError *error) {
    char of_the_build[4096];
    snprintf(of_the_build, sizeof of_the_build, "%s/%s", LIBRARY_FOLDER, file);
    void *library = dlopen(of_the_build, RTLD_NOW | RTLD_LOCAL);
    if (!library && !(library = dlopen(file, RTLD_NOW | RTLD_LOCAL)))
        return th_refuse(error, "%s; install %s, or put its folder on LD_LIBRARY_PATH", dlerror(),
                         file);
    for (const LibraryFunction *function = functions; function < functions + count; function++) {
        void *symbol = dlsym(library, function->name);
        if (!symbol)
            return th_refuse(error, "%s has no %s; install a later release of it", file,
                             function->name);
        memcpy(function->pointer, &symbol, sizeof symbol);
    }
    return TH_OK;
}
