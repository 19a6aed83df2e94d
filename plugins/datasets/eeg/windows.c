#include "windows.h"

#include "montage.h"

enum { UPSTREAM_DIVISOR = 10, CHECKED_AT_ONCE = 8192, CHEAPLY_MEASURED = 1024 };

/* ---- Numbering ---- */

static int64_t hop_of(const Settings *settings) {
    return settings->hop == TH_UNSET_INT ? settings->length : settings->hop;
}

static int64_t count_windows(const Settings *settings, int64_t samples) {
    if (samples < settings->length)
        return settings->short_recordings == STRETCH_SHORT && samples >= 2;
    return settings->windows == ONE_WINDOW ? 1
                                           : (samples - settings->length) / hop_of(settings) + 1;
}

/* TH_BAD_INPUT if it has no window. */
static ThStatus add_runs(Windows *windows, int64_t source, ThError *error) {
    const Settings *settings = windows->settings;
    const Signals *signals = &windows->sources[source].signals;
    int64_t longest = 0, before = windows->count;
    for (int64_t i = 0; i < signals->recording->segment_count; i++) {
        Span span = signals_span(signals, i, settings->crop);
        int64_t count = count_windows(settings, span.to - span.from);
        longest = th_max_int(longest, span.to - span.from);
        if (count == 0)
            continue;
        if (!th_grow((void *)&windows->runs, windows->run_count, &windows->run_capacity,
                     sizeof(Run)))
            return th_out_of_memory(error);
        windows->runs[windows->run_count++] = (Run){source, windows->count, count, span};
        windows->count += count;
    }
    if (windows->count > before)
        return TH_OK;
    return th_refuse(
        error,
        "%s has %lld samples in a row, too short for a window of %lld; lower `length`, "
        "or set short_recordings to \"stretch\"",
        signals->recording->name, (long long)longest, (long long)settings->length);
}

ThStatus windows_make(Windows *windows, const Settings *settings, Corpus *corpus, ThError *error) {
    int64_t count = corpus->recordings.count;
    *windows = (Windows){settings, calloc((size_t)count, sizeof(Source))};
    if (!windows->sources)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < count; i++) {
        const Recording *recording = &corpus->recordings.items[i];
        Signals *signals = &windows->sources[windows->source_count++].signals;
        ThStatus status = montage_apply(settings, recording, signals, error);
        if (status == TH_BAD_INPUT && settings->missing_channels != SKIP_MISSING &&
            recording_may_fill_window(recording, settings))
            return th_refuse(error, "%s; change `channels`, or set missing_channels",
                             error->message);
        if (status == TH_OK)
            status = montage_check_rates(signals, error);
        if (status == TH_OK)
            status = add_runs(windows, i, error);
        if (status == TH_FAILED)
            return status;
        if (status == TH_OK)
            windows->channels = signals->row_count;
        else if (windows->count == 0 && i == count - 1)
            return th_refuse(error, "the dataset is empty: %s", error->message);
        else
            corpus_leave_out(corpus, TH_UNUSABLE, error);
    }
    if (settings->channel_count != TH_UNSET_INT)
        windows->channels = settings->channel_count;
    return TH_OK;
}

void windows_free(Windows *windows) {
    for (int64_t i = 0; i < windows->source_count; i++) {
        free(windows->sources[i].signals.picks);
        free(windows->sources[i].scales);
    }
    free(windows->sources);
    free(windows->runs);
}

const Run *windows_run(const Windows *windows, int64_t index) {
    int64_t low = 0, high = windows->run_count;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(windows->runs[middle].first_window <= index ? &low : &high) = middle;
    }
    return &windows->runs[low];
}

/* In training each window draws from its own share of all the possible starts. */
static Span place_window(const Settings *settings, const Run *run, const ThSampleRequest *request) {
    int64_t number = request->index - run->first_window;
    int64_t starts = run->span.to - run->span.from - settings->length + 1, start;
    if (starts < 1)
        return run->span;
    if (request->training && settings->window_start == RANDOM_START) {
        int64_t share = starts / run->window_count, larger = starts % run->window_count;
        start =
            number * share + th_min_int(number, larger) +
            th_random_below(th_random_named(request->key, "start"), 0, share + (number < larger));
    } else {
        start = settings->windows == ONE_WINDOW ? (starts - 1) / 2 : number * hop_of(settings);
    }
    start += run->span.from;
    return (Span){run->span.segment, start, start + settings->length};
}

/* ---- Reading ---- */

static double onset_of(const Signals *signals, Span span) {
    return span.segment->onset + (double)span.from / (signals->rate > 0 ? signals->rate : 1);
}

static ThStatus read_whole(const Signals *signals, Reader *reader, Span span, float *rows,
                           ThError *error) {
    int64_t count = span.to - span.from;
    TH_TRY(signals_read(signals, reader, span, rows, error));
    for (int64_t i = 0; i < signals->row_count * count; i++) {
        if (isfinite(rows[i]))
            continue;
        span.from += i % count;
        return th_refuse(error, "channel \"%s\" has a missing or infinite value at %s %.9g",
                         signals->recording->channels[signals->picks[i / count]].label,
                         signals->rate > 0 ? "second" : "sample", onset_of(signals, span));
    }
    return TH_OK;
}

/* Linear, with both ends kept, as the original does it. */
static void stretch(const float *from, int64_t count, float *to, int64_t length) {
    for (int64_t i = 0; i < length; i++) {
        double at = (double)(i * (count - 1)) / (double)(length - 1);
        int64_t left = th_min_int((int64_t)at, count - 2);
        to[i] = (float)(from[left] + (at - (double)left) * ((double)from[left + 1] - from[left]));
    }
}

/* Threads that measure at the same time get the same figures, so it does not matter whose stay.
 * Those of a short recording are not worth their memory; the caller then frees `*owned`. */
static ThStatus find_scales(Source *source, Reader *reader, ThInts crop, const Scale **scales,
                            Scale **owned, ThError *error) {
    const Recording *recording = source->signals.recording;
    if ((*scales = atomic_load(&source->scales)))
        return TH_OK;
    TH_TRY(scales_of_recording(&source->signals, reader, crop, owned, error));
    *scales = *owned;
    bool is_short = recording->segment_count == 1 &&
                    signals_span(&source->signals, 0, crop).to <= CHEAPLY_MEASURED;
    if (!is_short && atomic_compare_exchange_strong(&source->scales, &(Scale *){NULL}, *owned))
        *owned = NULL;
    return TH_OK;
}

/* Too few rows are repeated; of too many, some that follow each other are taken. */
static void fill_window(const Windows *windows, const ThSampleRequest *request, const float *rows,
                        ThShape shape, const Scale *scales, float *values) {
    int64_t length = windows->settings->length, spare = shape.dims[0] - windows->channels;
    int64_t first = spare > 0 && request->training
                        ? th_random_below(th_random_named(request->key, "channels"), 0, spare + 1)
                        : 0;
    for (int64_t channel = 0; channel < windows->channels; channel++, values += length) {
        int64_t row = (first + channel) % shape.dims[0], count = shape.dims[1];
        if (count == length)
            memcpy(values, rows + row * count, (size_t)length * sizeof *values);
        else
            stretch(rows + row * count, count, values, length);
        if (scales)
            scale_row(scales[row], values, length);
        else if (windows->settings->scaling == BY_WINDOW)
            scale_row(scale_of_row(values, length), values, length);
        else if (windows->settings->scaling == AS_UPSTREAM)
            scale_row((Scale){0, UPSTREAM_DIVISOR}, values, length);
    }
}

ThStatus windows_read(const Windows *windows, const ThSampleRequest *request, float *values,
                      double *onset, ThError *error) {
    const Settings *settings = windows->settings;
    const Run *run = windows_run(windows, request->index);
    Source *source = &windows->sources[run->source];
    const Signals *signals = &source->signals;
    Span span = place_window(settings, run, request);
    ThShape shape = TH_SHAPE(signals->row_count, span.to - span.from);
    *onset = onset_of(signals, span);
    float *rows = malloc((size_t)th_shape_count(&shape) * sizeof *rows);
    const Scale *scales = NULL;
    Scale *owned = NULL;
    Reader reader;
    ThStatus status = reader_open(&reader, signals->recording, error);
    if (status == TH_OK)
        status = rows ? read_whole(signals, &reader, span, rows, error) : th_out_of_memory(error);
    if (status == TH_OK && settings->scaling == BY_RECORDING)
        status = find_scales(source, &reader, settings->crop, &scales, &owned, error);
    if (status == TH_OK)
        fill_window(windows, request, rows, shape, scales, values);
    reader_close(&reader);
    free(owned);
    free(rows);
    return th_within(signals->recording->name, status, error);
}

ThStatus windows_check(const Windows *windows, int64_t source, ThError *error) {
    const Signals *signals = &windows->sources[source].signals;
    float *rows = malloc((size_t)signals->row_count * CHECKED_AT_ONCE * sizeof *rows);
    Reader reader;
    ThStatus status = reader_open(&reader, signals->recording, error);
    if (!rows)
        status = th_out_of_memory(error);
    for (int64_t i = 0; status == TH_OK && i < signals->recording->segment_count; i++) {
        Span whole = signals_span(signals, i, windows->settings->crop), part = whole;
        for (; status == TH_OK && part.from < whole.to; part.from = part.to) {
            part.to = th_min_int(part.from + CHECKED_AT_ONCE, whole.to);
            status = read_whole(signals, &reader, part, rows, error);
        }
    }
    reader_close(&reader);
    free(rows);
    return th_within(signals->recording->name, status, error);
}
