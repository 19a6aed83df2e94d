/* The rest of the idle driver. CMake lists the names. */
enum { STUB_LIBRARY_ERROR = 34 };

#define FAILING(name)                                                                              \
    __attribute__((weak)) int name(void) {                                                         \
        return STUB_LIBRARY_ERROR;                                                                 \
    }

#include "failing.inc"
