/* Versions, errors, element types and shapes: what every other header builds on.
 *
 * Rules of the whole ABI. Each holds unless a comment says otherwise.
 * - Growth. A struct that starts with `size` is passed by pointer, and grows only past its old
 *   size, never into its padding. A field beyond `size`, or left zero, means "not offered". Every
 *   other struct that crosses the boundary is fixed for good, and so is every numbered constant.
 * - Ownership. Whoever allocates frees. A pointer that is passed to a call is borrowed for that
 *   call. One that a plugin returns or puts in its table stays its own, and must last until `stop`.
 * - Threads. An instance gets one call at a time, on the thread that started it. The host's
 *   functions are for the thread that was handed their handle, until that call returns.
 * - Errors. A failure is a status, with `error` set. No exit, abort, longjmp or exception may cross
 *   the boundary.
 *
 * The headers are C11. As C++20 they need the compound literals of GCC and Clang. */
#ifndef TRAINHOST_BASE_H
#define TRAINHOST_BASE_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define TH_ABI_MAJOR 1
#define TH_ABI_MINOR 0

#define TH_COUNT(array) ((int64_t)(sizeof(array) / sizeof((array)[0])))
#define TH_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Marks the functions that CUDA kernels may call too. */
#ifdef __CUDACC__
#define TH_ANYWHERE __host__ __device__
#else
#define TH_ANYWHERE
#endif

/* The values are also the host's exit statuses. */
typedef int32_t ThStatus;
enum { TH_OK = 0, TH_FAILED = 1, TH_BAD_INPUT = 2 };

/* One line that names the file or key, the cause and, if there is one, the cure. */
typedef struct ThError {
    char message[1024];
} ThError;

TH_PRINTF(2, 3) static inline void th_set_error(ThError *error, const char *format, ...) {
    ThError text; /* aside, so that the old message may be one of the arguments */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text.message, sizeof text.message, format, arguments);
    va_end(arguments);
    *error = text;
}

/* `return th_refuse(...)` when the user can mend the cause; `return th_fail(...)` otherwise. */
#define th_refuse(error, ...) (th_set_error(error, __VA_ARGS__), TH_BAD_INPUT)
#define th_fail(error, ...) (th_set_error(error, __VA_ARGS__), TH_FAILED)
#define th_out_of_memory(error) th_fail(error, "out of memory")

/* Returns from the calling function unless `call` gives TH_OK. */
#define TH_TRY(call)                                                                               \
    do {                                                                                           \
        ThStatus th_try_status = (call);                                                           \
        if (th_try_status != TH_OK)                                                                \
            return th_try_status;                                                                  \
    } while (0)

/* Puts "place: " before the message of a failure, and hands the status on. */
static inline ThStatus th_within(const char *place, ThStatus status, ThError *error) {
    if (status != TH_OK && place[0])
        th_set_error(error, "%s: %s", place, error->message);
    return status;
}

/* Graphs compute in TH_BOOL to TH_F64. The later types occur in files and batches only. */
typedef int32_t ThDtype;
enum {
    TH_BOOL = 1, /* one byte, 0 or 1 */
    TH_U8 = 2,
    TH_I32 = 3,
    TH_I64 = 4,
    TH_F32 = 5,
    TH_F64 = 6,
    TH_F16 = 7,
    TH_BF16 = 8,
    TH_I8 = 9,
    TH_I16 = 10,
    TH_U16 = 11,
    TH_U32 = 12,
    TH_U64 = 13,
};

static inline int64_t th_dtype_size(ThDtype dtype) {
    static const int8_t sizes[] = {0, 1, 1, 4, 8, 4, 8, 2, 2, 1, 2, 2, 4, 8};
    return dtype > 0 && dtype < TH_COUNT(sizes) ? sizes[dtype] : 0;
}

static inline const char *th_dtype_name(ThDtype dtype) {
    static const char *const names[] = {"unknown", "bool",    "uint8",   "int32",    "int64",
                                        "float32", "float64", "float16", "bfloat16", "int8",
                                        "int16",   "uint16",  "uint32",  "uint64"};
    return names[dtype > 0 && dtype < TH_COUNT(names) ? dtype : 0];
}

static inline bool th_dtype_is_float(ThDtype dtype) {
    return dtype >= TH_F32 && dtype <= TH_BF16;
}

#define TH_MAX_RANK 8

/* Outermost axis first, as in PyTorch. Rank 0 is a scalar. */
typedef struct ThShape {
    int64_t rank;
    int64_t dims[TH_MAX_RANK];
} ThShape;

#define TH_SHAPE(...) ((ThShape){TH_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define TH_SCALAR_SHAPE ((ThShape){0, {0}})

/* The product of the sizes of axes from .. to - 1. */
static inline int64_t th_shape_span(const ThShape *shape, int64_t from, int64_t to) {
    int64_t count = 1;
    for (int64_t axis = from; axis < to; axis++)
        count *= shape->dims[axis];
    return count;
}

static inline int64_t th_shape_count(const ThShape *shape) {
    return th_shape_span(shape, 0, shape->rank);
}

static inline bool th_shape_equal(const ThShape *a, const ThShape *b) {
    bool is_equal = a->rank == b->rank;
    for (int64_t axis = 0; is_equal && axis < a->rank; axis++)
        is_equal = a->dims[axis] == b->dims[axis];
    return is_equal;
}

typedef struct ThShapeText {
    char text[TH_MAX_RANK * 21 + 3];
} ThShapeText;

/* "[8,197,384]", for messages: pass `th_shape_text(&shape).text` straight to a printf. */
static inline ThShapeText th_shape_text(const ThShape *shape) {
    ThShapeText out = {"["};
    size_t length = 1;
    for (int64_t axis = 0; axis < shape->rank; axis++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%lld",
                                   axis ? "," : "", (long long)shape->dims[axis]);
    out.text[length] = ']';
    return out;
}

/* A dense, row-major tensor in the host's memory. */
typedef struct ThArray {
    void *data;
    ThDtype dtype;
    ThShape shape;
} ThArray;

static inline int64_t th_array_bytes(const ThArray *array) {
    return th_shape_count(&array->shape) * th_dtype_size(array->dtype);
}

TH_ANYWHERE static inline int64_t th_min_int(int64_t a, int64_t b) {
    return a < b ? a : b;
}

TH_ANYWHERE static inline int64_t th_max_int(int64_t a, int64_t b) {
    return a > b ? a : b;
}

TH_ANYWHERE static inline int64_t th_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

#endif
