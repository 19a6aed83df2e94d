#include "report/digest.h"

/* A model may have a thousand tensors, so their curves are coarser. All are even. */
enum { MOST_BUCKETS = 600, MOST_TENSOR_BUCKETS = 48, MOST_EXHIBITS = 12 };

/* ---- Curves ---- */

/* -1 without memory. */
static int64_t find_curve(Digest *digest, CurveKind kind, const char *name) {
    int64_t index = name_map_find(&digest->curves_by_name[kind], name);
    if (index >= 0)
        return index;
    Curve curve = {pool_copy_text(&digest->pool, name), kind, .per_bucket = 1};
    index = digest->curves.count;
    return curve.name && LIST_PUSH(digest->curves, curve) &&
                   name_map_put(&digest->curves_by_name[kind], curve.name, index)
               ? index
               : -1;
}

static Bucket merged(Bucket a, Bucket b) {
    return (Bucket){a.count + b.count, a.step_sum + b.step_sum, a.sum + b.sum,
                    a.least < b.least ? a.least : b.least, a.most > b.most ? a.most : b.most};
}

/* False without memory, as are the others here. */
static bool add_bucket(Curve *curve, Bucket added) {
    Bucket *buckets = curve->buckets.items;
    int64_t count = curve->buckets.count;
    curve->last = added.sum;
    if (!isfinite(added.sum)) {
        curve->not_finite++;
        return true;
    }
    if (count && buckets[count - 1].count < curve->per_bucket) {
        buckets[count - 1] = merged(buckets[count - 1], added);
        return true;
    }
    if (count == (curve->kind == CURVE_OF_TENSOR ? MOST_TENSOR_BUCKETS : MOST_BUCKETS)) {
        for (int64_t i = 0; i < count / 2; i++)
            buckets[i] = merged(buckets[2 * i], buckets[2 * i + 1]);
        curve->buckets.count /= 2;
        curve->per_bucket *= 2;
    }
    return LIST_PUSH(curve->buckets, added);
}

static bool add_value(Digest *digest, int64_t curve, double value) {
    return curve >= 0 && add_bucket(&digest->curves.items[curve],
                                    (Bucket){1, (double)digest->last_step, value, value, value});
}

/* A tensor's curve is its root mean square, between its extremes. */
static bool add_histogram(Digest *digest, const ThAttachment *attachment) {
    const ThHistogram *h = attachment->histogram;
    int64_t curve = find_curve(digest, CURVE_OF_TENSOR, attachment->name);
    return curve >= 0 && add_bucket(&digest->curves.items[curve],
                                    (Bucket){1, (double)digest->last_step,
                                             sqrt(h->sum_of_squares / h->count), h->min, h->max});
}

/* ---- Galleries ---- */

static Gallery *find_gallery(Digest *digest, const char *name) {
    int64_t index = name_map_find(&digest->galleries_by_name, name);
    if (index >= 0)
        return &digest->galleries.items[index];
    Gallery gallery = {pool_copy_text(&digest->pool, name), .stride = 1};
    index = digest->galleries.count;
    return gallery.name && LIST_PUSH(digest->galleries, gallery) &&
                   name_map_put(&digest->galleries_by_name, gallery.name, index)
               ? &digest->galleries.items[index]
               : NULL;
}

static void exhibit_free(Exhibit *exhibit) {
    memory_free((char *)exhibit->attachment.text);
    memory_free((char *)exhibit->attachment.file);
}

static bool add_exhibit(Digest *digest, const ThAttachment *attachment) {
    Gallery *gallery = find_gallery(digest, attachment->name);
    if (!gallery)
        return false;
    Exhibit *exhibits = gallery->exhibits.items;
    if (gallery->ends_off_stride)
        exhibit_free(&exhibits[--gallery->exhibits.count]);
    if (gallery->exhibits.count == MOST_EXHIBITS) {
        for (int64_t i = 0; i < MOST_EXHIBITS; i += 2) {
            exhibit_free(&exhibits[i + 1]);
            exhibits[i / 2] = exhibits[i];
        }
        gallery->exhibits.count /= 2;
        gallery->stride *= 2;
    }
    gallery->ends_off_stride = gallery->seen++ % gallery->stride != 0;
    Exhibit exhibit = {digest->last_step, *attachment};
    exhibit.attachment.name = gallery->name;
    exhibit.attachment.text = memory_copy_text(attachment->text);
    exhibit.attachment.file = memory_copy_text(attachment->file);
    if (exhibit.attachment.text && exhibit.attachment.file && LIST_PUSH(gallery->exhibits, exhibit))
        return true;
    exhibit_free(&exhibit);
    return false;
}

/* ---- The history ---- */

static bool note_start(Digest *digest, const ThRecord *record) {
    bool is_whole = !digest->last_step || LIST_PUSH(digest->resumed_at, digest->last_step);
    digest->columns.count = 0;
    for (int64_t i = 0; is_whole && i < record->count; i++)
        is_whole = LIST_PUSH(digest->columns,
                             find_curve(digest, CURVE_OF_SCALAR, record->scalars[i].name));
    return is_whole;
}

static bool add_record(Digest *digest, const ThRecord *record, int64_t memory_curve) {
    digest->last_step = record->step;
    bool is_whole =
        !record->memory_bytes || add_value(digest, memory_curve, (double)record->memory_bytes);
    for (int64_t i = 0; is_whole && i < record->count; i++)
        if (record->scalars[i].present)
            is_whole = add_value(digest, digest->columns.items[i], record->scalars[i].value);
    for (int64_t i = 0; is_whole && i < record->attachment_count; i++) {
        const ThAttachment *attachment = record->attachments[i];
        is_whole = attachment->kind == TH_HISTOGRAM ? add_histogram(digest, attachment)
                                                    : add_exhibit(digest, attachment);
    }
    return is_whole;
}

ThStatus digest_read(Digest *digest, History *history, ThError *error) {
    *digest = (Digest){{{history}}};
    int64_t memory_curve = find_curve(digest, CURVE_OF_MEMORY, "memory");
    for (int64_t starts = 0;; starts = digest->reader.starts) {
        const ThRecord *record;
        TH_TRY(records_next(&digest->reader, 0, &record, error));
        if (!record)
            return TH_OK;
        if ((digest->reader.starts != starts && !note_start(digest, record)) ||
            !add_record(digest, record, memory_curve))
            return th_out_of_memory(error);
    }
}

void digest_free(Digest *digest) {
    for (int64_t i = 0; i < digest->curves.count; i++)
        LIST_FREE(digest->curves.items[i].buckets);
    for (int64_t i = 0; i < digest->galleries.count; i++) {
        Gallery *gallery = &digest->galleries.items[i];
        for (int64_t j = 0; j < gallery->exhibits.count; j++)
            exhibit_free(&gallery->exhibits.items[j]);
        LIST_FREE(gallery->exhibits);
    }
    for (int64_t kind = 0; kind < CURVE_KINDS; kind++)
        name_map_free(&digest->curves_by_name[kind]);
    name_map_free(&digest->galleries_by_name);
    LIST_FREE(digest->curves);
    LIST_FREE(digest->galleries);
    LIST_FREE(digest->columns);
    LIST_FREE(digest->resumed_at);
    pool_free(&digest->pool);
    records_free(&digest->reader);
}
