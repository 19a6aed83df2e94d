#include "signals.h"

#include "resample.h"

Span signals_span(const Signals *signals, int64_t segment, ThInts crop) {
    const Recording *recording = signals->recording;
    Span span = {&recording->segments[segment], 0, recording->segments[segment].records};
    if (signals->rate > 0) {
        int64_t row = 0;
        while (signals->picks[row] == ABSENT)
            row++;
        const Channel *channel = &recording->channels[signals->picks[row]];
        double seconds =
            (double)(span.to * channel->per_record) / recording_rate(recording, channel);
        span.to = (int64_t)floor(seconds * signals->rate + 1e-3);
    }
    if (crop.count) {
        span.to = th_min_int(span.to, crop.items[1]);
        span.from = th_min_int(span.to, crop.items[0]);
    }
    return span;
}

/* Past its ends a segment goes on as its image turned about the end, keeping level and slope. */
static ThStatus read_extended(Reader *reader, const Segment *segment, const Channel *channel,
                              const Resampling *plan, float *row, ThError *error) {
    int64_t before = th_max_int(-plan->input_first, 0), first = plan->input_first + before;
    int64_t count =
        th_min_int(plan->input_count - before, segment->records * channel->per_record - first);
    float *start = row + before, *last = start + count - 1;
    TH_TRY(reader_read(reader, segment, channel, first, count, start, error));
    for (int64_t i = 1; i <= before; i++)
        start[-i] = 2 * *start - start[th_min_int(i, count - 1)];
    for (int64_t i = 1; i <= plan->input_count - before - count; i++)
        last[i] = 2 * *last - last[-th_min_int(i, count - 1)];
    return TH_OK;
}

static const Channel *channel_of(const Signals *signals, int64_t row) {
    return signals->picks[row] == ABSENT ? NULL
                                         : &signals->recording->channels[signals->picks[row]];
}

static bool has_rate_of(const Signals *signals, int64_t row, const Channel *other) {
    return channel_of(signals, row) && channel_of(signals, row)->per_record == other->per_record;
}

/* Does all rows that have the rate of `leader`, the first of them, with one filter. */
static ThStatus read_resampled(const Signals *signals, Reader *reader, Span span, int64_t leader,
                               float *rows, ThError *error) {
    const Channel *channel = channel_of(signals, leader);
    double ratio = recording_rate(signals->recording, channel) / signals->rate;
    Resampling plan = resampling_plan(ratio, span.from, span.to - span.from);
    float *inputs = malloc((size_t)(signals->row_count * plan.input_count) * sizeof *inputs);
    float **outputs = (float **)malloc((size_t)signals->row_count * sizeof *outputs);
    ThStatus status = inputs && outputs ? TH_OK : th_out_of_memory(error);
    int64_t count = 0;
    for (int64_t row = leader; status == TH_OK && row < signals->row_count; row++) {
        if (!has_rate_of(signals, row, channel))
            continue;
        status = read_extended(reader, span.segment, channel_of(signals, row), &plan,
                               inputs + count * plan.input_count, error);
        outputs[count++] = rows + row * plan.count;
    }
    if (status == TH_OK)
        status = resample(&plan, count, inputs, outputs, error);
    free(inputs);
    free((void *)outputs);
    return status;
}

static bool is_first_of_its_rate(const Signals *signals, int64_t row) {
    for (int64_t earlier = 0; earlier < row; earlier++)
        if (has_rate_of(signals, earlier, channel_of(signals, row)))
            return false;
    return true;
}

ThStatus signals_read(const Signals *signals, Reader *reader, Span span, float *rows,
                      ThError *error) {
    int64_t count = span.to - span.from;
    for (int64_t row = 0; row < signals->row_count; row++) {
        const Channel *channel = channel_of(signals, row);
        float *to = rows + row * count;
        if (!channel)
            memset(to, 0, (size_t)count * sizeof *to);
        else if (recording_rate(signals->recording, channel) == signals->rate)
            TH_TRY(reader_read(reader, span.segment, channel, span.from, count, to, error));
        else if (is_first_of_its_rate(signals, row))
            TH_TRY(read_resampled(signals, reader, span, row, rows, error));
    }
    return TH_OK;
}
