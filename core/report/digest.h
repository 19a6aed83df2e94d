/* What a report shows of one run: its history, thinned to a size that does not grow with it. */
#ifndef CORE_REPORT_DIGEST_H
#define CORE_REPORT_DIGEST_H

#include "history/records.h"
#include "support/names.h"

/* Of neighbouring values. Their ends are kept, so that no spike is lost. */
typedef struct Bucket {
    double count, step_sum, sum, least, most;
} Bucket;

typedef enum CurveKind { CURVE_OF_SCALAR, CURVE_OF_TENSOR, CURVE_OF_MEMORY, CURVE_KINDS } CurveKind;

typedef struct Curve {
    const char *name;
    CurveKind kind;
    LIST(Bucket) buckets;
    double per_bucket;
    double last;
    int64_t not_finite; /* values that were left out */
} Curve;

typedef struct Exhibit {
    int64_t step;
    ThAttachment attachment; /* without its data */
} Exhibit;

/* The pictures or texts of one name: evenly spread, and the last. */
typedef struct Gallery {
    const char *name;
    LIST(Exhibit) exhibits;
    int64_t seen, stride;
    bool ends_off_stride;
} Gallery;

typedef struct Digest {
    RecordReader reader; /* at the end, with the last start and its outcome */
    LIST(Curve) curves;
    LIST(Gallery) galleries;
    NameMap curves_by_name[CURVE_KINDS], galleries_by_name;
    LIST(int64_t) columns; /* the curve of each scalar since the last start */
    LIST(int64_t) resumed_at;
    int64_t last_step;
    Pool pool;
} Digest;

/* Call digest_free whatever the result. */
ThStatus digest_read(Digest *digest, History *history, ThError *error);
void digest_free(Digest *digest);

#endif
