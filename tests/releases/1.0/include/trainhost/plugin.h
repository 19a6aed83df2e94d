/* What every plugin has, whatever its kind, and what the host offers in return.
 *
 * A plugin exports one function, `trainhost_plugin`, written by the TH_*_PLUGIN macro of its kind.
 * For each use the host allocates a zeroed instance struct, fills in the options and calls `start`.
 * All state belongs in that struct, since a plugin may be used several times at once. */
#ifndef TRAINHOST_PLUGIN_H
#define TRAINHOST_PLUGIN_H

#include <stdlib.h>

#include "batch.h"
#include "json_value.h"
#include "location.h"
#include "options.h"

typedef int32_t ThKind;
enum {
    TH_KIND_MODEL = 1,
    TH_KIND_DATASET = 2,
    TH_KIND_OPTIMIZER = 3,
    TH_KIND_SCHEDULER = 4,
    TH_KIND_AVERAGER = 5,
    TH_KIND_LOGGER = 6,
    TH_KIND_BACKEND = 7,
    TH_KIND_COMMUNICATOR = 8,
    TH_KIND_MEDIA = 9,
};

typedef int32_t ThLevel;
enum {
    TH_INFO = 1,
    TH_WARNING = 2,
    TH_PROGRESS = 3 /* replaces the last such line on a terminal */
};

/* A failure ends the walk. */
typedef ThStatus (*ThFileVisitor)(void *context, const char *path, ThError *error);
typedef ThStatus (*ThMemberVisitor)(void *context, const ThLocation *member, ThError *error);

/* What a dataset is started for. */
typedef int32_t ThPurpose;
enum {
    TH_FOR_TRAINING = 0,
    TH_FOR_VALIDATION = 1, /* the facts are those of training, or of the weights */
    TH_FOR_PREDICTION = 2, /* so are these; and the samples need no labels */
};

/* Why a dataset leaves something out of its samples. */
typedef int32_t ThOmission;
enum {
    TH_BAD_FILE = 1, /* it is missing or cannot be read */
    TH_UNUSABLE = 2, /* it is too short, lacks a transcript, or is allowed to be missing */
};

/* A tensor of a tensor file, and where its bytes lie; or one of a pickle's numbers and strings. */
typedef struct ThStored {
    size_t size;
    const char *name; /* the keys that lead to it, joined with "/"; "" for a bare tensor */
    ThDtype dtype;    /* 0 for a number or a string */
    ThShape shape;
    int64_t offset;               /* in bytes; -1 if it is compressed or lies in another file */
    int64_t strides[TH_MAX_RANK]; /* in bytes */
    bool is_big_endian;
    const char *text; /* a string; NULL for a number */
    double number;
} ThStored;

typedef ThStatus (*ThStoredVisitor)(void *context, const ThStored *item, ThError *error);

typedef struct ThFrozen ThFrozen;
typedef struct ThFrozenSource ThFrozenSource;

/* The host's services. The pointer given to `start` is valid until `stop` returns. */
typedef struct ThHost ThHost;
struct ThHost {
    size_t size;
    uint32_t abi_major, abi_minor;
    int64_t threads;    /* how many the user allows for computing */
    uint64_t seed;      /* the run's */
    const char *output; /* the run's folder, or NULL. It need not exist before a logger's `open` */
    /* This process among those of the job, and among those of this machine. A back end picks its
     * device by `local_rank`. Other plugins should give the same results whatever these are. */
    int64_t rank, rank_count, local_rank, local_rank_count;
    ThPurpose purpose; /* of the dataset whose `start` is running */

    /* ---- On the thread of `start` ---- */

    /* Facts, such as "classes", go from a dataset's `start` to the model's and are stored with the
     * weights. The host adds one for each field of the first batch: "field.video" might be
     * "uint8 [8,5,32,32,3]". `fact` gives NULL for an unknown one; the host owns its text, which
     * lives until it is set again. */
    ThStatus (*set_fact)(const ThHost *host, const char *name, const char *text, ThError *error);
    const char *(*fact)(const ThHost *host, const char *name);
    /* NULL except in `trainhost data --check`: see th_note_omission. */
    void (*note_omission)(const ThHost *host, ThOmission kind, const char *cause);
    /* See frozen.h. */
    ThStatus (*open_frozen)(const ThHost *host, const ThFrozenSource *source, ThFrozen **model,
                            ThError *error);

    /* ---- On any thread. Visitors run on the caller's, and borrow what they are shown ---- */

    void (*message)(const ThHost *host, ThLevel level, const char *text);
    /* An optional table named "owner.name/revision", or NULL. It lives as long as the host. */
    const void *(*extension)(const ThHost *host, const char *name);

    /* Visits the files in a folder and below it, through links, in the order of their names' bytes.
     * Names that start with a dot are passed over. */
    ThStatus (*walk_folder)(const ThHost *host, const char *path, ThFileVisitor visit,
                            void *context, ThError *error);
    /* The same for an uncompressed tar; names have no leading "./". A truncated tar gives what is
     * whole in it, with a warning. A failure's message leaves out the tar's name. */
    ThStatus (*walk_tar)(const ThHost *host, const char *path, ThMemberVisitor visit, void *context,
                         ThError *error);

    /* Reads UTF-8, UTF-16 with a byte-order mark, or Windows-1252, and gives UTF-8 with "\n" line
     * ends and no mark. The caller may change the text, and hands it back to `free_text`. */
    ThStatus (*read_text)(const ThHost *host, const char *path, int64_t most_bytes, char **text,
                          ThError *error);
    /* The same, for a member of a tar of up to 1 MiB. */
    ThStatus (*read_member_text)(const ThHost *host, const ThLocation *member, char **text,
                                 ThError *error);
    /* Also takes NULL. */
    void (*free_text)(const ThHost *host, char *text);
    /* Gives up the memory of such a text as far as `cursor`; that part must not be read again.
     * `*kept` starts at the text, and is moved on. */
    void (*shed_text)(const ThHost *host, char **kept, const char *cursor);
    /* Visits the objects of JSON Lines as people write them: they may span lines or stand in one
     * array, among comment lines and with trailing commas. Python's NaN comes as an empty object,
     * and a key that stands twice is an error. The text is used up. Set `line` to the number of its
     * first; during a visit, and after a failure, it is that of the object's first. */
    ThStatus (*visit_records)(const ThHost *host, char *text, int64_t *line, ThJsonVisitor visit,
                              void *context, ThError *error);

    /* Visits a tensor file's tensors, then its numbers and strings, each in the file's order and
     * until the first failure. It reads no data, so the file may exceed the memory. */
    ThStatus (*list_tensors)(const ThHost *host, const char *path, ThStoredVisitor visit,
                             void *context, ThError *error);
    /* Fills the caller's array with one of them, converted to the array's type. Both must have the
     * same number of elements. */
    ThStatus (*read_tensor)(const ThHost *host, const char *path, const char *name,
                            const ThArray *to, ThError *error);
    /* Adds all of them to `batch`. */
    ThStatus (*read_tensors)(const ThHost *host, const char *path, ThBatch *batch, ThError *error);
    /* Reads one file with another dataset plugin, such as "images": adds the fields of its first
     * sample, without augmentation. `options` is a JSON object, or NULL. */
    ThStatus (*read_sample)(const ThHost *host, const char *dataset, const char *path,
                            const char *options, ThBatch *sample, ThError *error);
};

TH_PRINTF(3, 4)
static inline void th_message(const ThHost *host, ThLevel level, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    host->message(host, level, text);
}

/* For a dataset's `start`: names a file that gives no sample, with the cause. True if the data is
 * only being checked: the host has then told the user, and `start` should go on. */
TH_PRINTF(3, 4)
static inline bool th_note_omission(const ThHost *host, ThOmission kind, const char *format, ...) {
    if (!host->note_omission)
        return false;
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    host->note_omission(host, kind, text);
    return true;
}

static inline ThStatus th_set_fact_number(const ThHost *host, const char *name, double value,
                                          ThError *error) {
    char text[32];
    snprintf(text, sizeof text, "%.17g", value);
    return host->set_fact(host, name, text, error);
}

/* Facts may come from a file of weights, so one that an int64_t could not hold counts as absent. */
static inline double th_fact_number(const ThHost *host, const char *name, double fallback) {
    const char *text = host->fact(host, name);
    double number = text ? strtod(text, NULL) : TH_UNSET;
    return fabs(number) <= 0x1p53 ? number : fallback;
}

/* Reads a fact "field.<name>", as an array without data. Its dtype is 0 if there is none. */
static inline ThArray th_fact_field(const ThHost *host, const char *name) {
    char key[256];
    snprintf(key, sizeof key, "field.%s", name);
    const char *text = host->fact(host, key), *at = text ? strstr(text, " [") : NULL;
    ThArray field = {NULL, 0, {0, {0}}};
    for (ThDtype dtype = TH_BOOL; at && th_dtype_size(dtype); dtype++)
        if (!strncmp(text, th_dtype_name(dtype), (size_t)(at - text)) &&
            !th_dtype_name(dtype)[at - text])
            field.dtype = dtype;
    for (at = at ? at + 1 : NULL; at && at[1] != ']' && field.shape.rank < TH_MAX_RANK;
         at = strchr(at + 1, ','))
        field.shape.dims[field.shape.rank++] = strtoll(at + 1, NULL, 10);
    return field;
}

/* The first fields of every kind's table; all but `size` are optional.
 *   summary    one line for `trainhost plugins`
 *   start      checks the options against each other and acquires what the instance needs. It
 *              writes no file. It may set an option that was left out; config.json shows that
 *   stop       frees what `start` acquired; also called after a `start` that failed
 *   extension  an optional table named "owner.name/revision", or NULL */
#define TH_TABLE_HEAD                                                                              \
    size_t size;                                                                                   \
    const char *summary;                                                                           \
    ThStatus (*start)(void *self, const ThHost *host, ThError *error);                             \
    void (*stop)(void *self);                                                                      \
    const void *(*extension)(void *self, const char *name)

typedef struct ThTableHead {
    TH_TABLE_HEAD;
} ThTableHead;

/* A host takes a plugin of its own major version whose minor version is not above its own. */
typedef struct ThPlugin {
    size_t size;
    uint32_t abi_major, abi_minor;
    ThKind kind;
    const char *name;
    const void *table; /* a ThModel, ThDataset, ... according to `kind` */
    ThOptionTable options;
} ThPlugin;

#define TH_ENTRY_NAME "trainhost_plugin"
typedef const ThPlugin *(*ThEntry)(void);

#ifdef __cplusplus
#define TH_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define TH_EXPORT __attribute__((visibility("default")))
#endif

#define TH_PLUGIN(kind, Table, name, Type, options, ...)                                           \
    TH_EXPORT const ThPlugin *trainhost_plugin(void);                                              \
    const ThPlugin *trainhost_plugin(void) {                                                       \
        static const Table th_table = {.size = sizeof(Table), __VA_ARGS__};                        \
        static const ThPlugin th_plugin = {sizeof(ThPlugin),                                       \
                                           TH_ABI_MAJOR,                                           \
                                           TH_ABI_MINOR,                                           \
                                           (kind),                                                 \
                                           (name),                                                 \
                                           &th_table,                                              \
                                           TH_OPTION_TABLE(Type, options)};                        \
        return &th_plugin;                                                                         \
    }

#endif
