#include "weights/average.h"

#include "support/message.h"
#include "weights/locate.h"

typedef struct Term {
    const Snapshot *snapshot;
    const char *use;
    double coefficient;
    TensorFile file;
} Term;

typedef struct Sum {
    Term *terms;
    int64_t count;
    double divisor;
    const Term *newest;
} Sum;

/* ---- One tensor ---- */

static ThStatus add_up(const Sum *sum, const char *name, int64_t count, double *total,
                       double *values, ThError *error) {
    for (const Term *term = sum->terms; term < sum->terms + sum->count; term++) {
        TH_TRY(tensor_file_read(&term->file, tensor_file_find(&term->file, name), TH_F64, values,
                                error));
        for (int64_t i = 0; i < count; i++)
            total[i] += term->coefficient * values[i];
    }
    for (int64_t i = 0; i < count; i++)
        total[i] /= sum->divisor;
    return TH_OK;
}

static ThStatus fetch_sum(const void *context, const TensorToWrite *tensor, void *to,
                          ThError *error) {
    const Sum *sum = context;
    const TensorEntry *entry = tensor->origin;
    if (!th_dtype_is_float(entry->dtype))
        return tensor_file_read(&sum->newest->file, entry, entry->dtype, to, error);
    int64_t count = th_shape_count(&entry->shape);
    double *total = NEW(double, 2 * count);
    ThStatus status = total ? add_up(sum, entry->name, count, total, total + count, error)
                            : th_out_of_memory(error);
    if (status == TH_OK)
        status = weights_store_rounded(tensor, total, to, error);
    memory_free(total);
    return status;
}

/* ---- The files ---- */

static ThStatus check_covers(const TensorFile *file, const TensorFile *other, ThError *error) {
    for (int64_t i = 0; i < other->entries.count; i++) {
        const TensorEntry *wanted = &other->entries.items[i];
        const TensorEntry *entry = tensor_file_find(file, wanted->name);
        if (!entry)
            return th_refuse(error, "%s lacks %s, which %s has", file->input.path,
                             entry_title(wanted), other->input.path);
        if (!th_shape_equal(&entry->shape, &wanted->shape) ||
            th_dtype_is_float(entry->dtype) != th_dtype_is_float(wanted->dtype))
            return th_refuse(error, "%s is %s %s in %s, but %s %s in %s", entry_title(entry),
                             th_dtype_name(entry->dtype), th_shape_text(&entry->shape).text,
                             file->input.path, th_dtype_name(wanted->dtype),
                             th_shape_text(&wanted->shape).text, other->input.path);
    }
    return TH_OK;
}

static ThStatus open_terms(Sum *sum, const char *key, ThError *error) {
    const TensorFile *first = &sum->terms[0].file;
    sum->newest = &sum->terms[0];
    for (Term *term = sum->terms; term < sum->terms + sum->count; term++) {
        TH_TRY(weights_open(&term->file, term->snapshot->path, term->use, key, error));
        TH_TRY(check_covers(&term->file, first, error));
        TH_TRY(check_covers(first, &term->file, error));
        if (term->snapshot->step > sum->newest->snapshot->step)
            sum->newest = term;
    }
    return TH_OK;
}

static ThStatus write_sum(Sum *sum, const Averaging *averaging, ThError *error) {
    ThStatus status = open_terms(sum, averaging->key, error);
    if (status == TH_OK)
        status = weights_write_like(&sum->newest->file,
                                    (TensorSource){.fetch = fetch_sum, .context = sum},
                                    averaging->to, error);
    for (int64_t i = 0; i < sum->count; i++) {
        const Term *term = &sum->terms[i];
        if (status == TH_OK && !averaging->is_quiet)
            message(TH_INFO, "%12.6g x %s", term->coefficient / sum->divisor,
                    term->file.input.path);
        tensor_file_close(&sum->terms[i].file);
    }
    return status;
}

ThStatus average_snapshots(const Averaging *averaging, const double *coefficients, ThError *error) {
    int64_t count = averaging->snapshots->list.count;
    Sum sum = {NEW(Term, count), count, coefficients ? 1 : (double)count};
    if (!sum.terms)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < count; i++)
        sum.terms[i] = (Term){&averaging->snapshots->list.items[i], averaging->use,
                              coefficients ? coefficients[i] : 1};
    ThStatus status = write_sum(&sum, averaging, error);
    memory_free(sum.terms);
    return status;
}

/* ---- Intervals ---- */

/* Says where the end's running mean is, and settles `period` by what the end records. */
static ThStatus prepare_end(Term *end, const char *key, int64_t *period, ThError *error) {
    MeanInfo info;
    TH_TRY(snapshot_read_mean_info(end->snapshot, &info, error));
    if (info.period > 0 && *period && info.period != *period)
        return th_refuse(error, "the running mean of %s has the period %lld, not %lld",
                         end->snapshot->path, (long long)info.period, (long long)*period);
    *period = th_max_int(*period, info.period);
    bool needs_no_choice = info.is_bare || (key && !path_is_folder(end->snapshot->path));
    end->use = needs_no_choice ? NULL : RUNNING_MEAN;
    return TH_OK;
}

static ThStatus prepare_ends(const Averaging *averaging, Term *ends, int64_t *period,
                             ThError *error) {
    const Snapshot *snapshots = averaging->snapshots->list.items;
    int64_t count = averaging->snapshots->list.count;
    ends[0] = (Term){&snapshots[0]};
    ends[1] = (Term){&snapshots[count - 1]};
    if (count < 2)
        return th_refuse(error, "--interval needs two checkpoints, but has only %s",
                         snapshots[0].path);
    TH_TRY(prepare_end(&ends[0], averaging->key, period, error));
    TH_TRY(prepare_end(&ends[1], averaging->key, period, error));
    if (!*period)
        return th_refuse(error, "%s does not say how often its mean was updated; give --every",
                         snapshots[0].path);
    return TH_OK;
}

ThStatus average_find_period(const Averaging *averaging, int64_t *period, ThError *error) {
    Term ends[2];
    return prepare_ends(averaging, ends, period, error);
}

ThStatus average_interval(const Averaging *averaging, int64_t period, ThError *error) {
    Term ends[2];
    TH_TRY(prepare_ends(averaging, ends, &period, error));
    /* A running mean is that of its last update. */
    int64_t start = ends[0].snapshot->step / period * period;
    int64_t end = ends[1].snapshot->step / period * period;
    if (start == end)
        return th_refuse(error,
                         "the running mean was not updated between %s and %s: its period is %lld",
                         ends[0].snapshot->path, ends[1].snapshot->path, (long long)period);
    ends[0].coefficient = (double)-start;
    ends[1].coefficient = (double)end;
    TH_TRY(write_sum(&(Sum){ends, 2, (double)(end - start)}, averaging, error));
    if (!averaging->is_quiet)
        message(TH_INFO, "this is the mean of the weights at steps %lld to %lld, every %lld",
                (long long)start + period, (long long)end, (long long)period);
    return TH_OK;
}
