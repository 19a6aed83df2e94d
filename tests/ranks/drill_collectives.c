#include <sys/mman.h>
#include <trainhost/random.h>

#include "drill.h"
#include "formats/convert.h"

enum { MOST_RANKS = 8 };

ThStatus drill_host_collectives(Drill *drill, ThError *error) {
    Team *team = &drill->team;
    double size = (double)team->size, sums[] = {(double)team->rank, 1};
    double maxima[] = {-(double)team->rank, team->rank == 1 ? NAN : 0};
    int64_t word = 40 + team->rank, all[MOST_RANKS];
    TH_TRY(team_combine(team, TH_COMBINE_SUM, NULL, 0, error));
    TH_TRY(team_combine(team, TH_COMBINE_SUM, sums, 2, error));
    DRILL_CHECK(sums[0] == size * (size - 1) / 2 && sums[1] == size);
    TH_TRY(team_combine(team, TH_COMBINE_MAX, maxima, 2, error));
    DRILL_CHECK(maxima[0] == 0 && isnan(maxima[1]));
    TH_TRY(team_gather(team, &word, all, sizeof word, error));
    for (int64_t rank = 0; rank < team->size; rank++)
        DRILL_CHECK(all[rank] == 40 + rank);
    TH_TRY(team_broadcast(team, &word, sizeof word, error));
    DRILL_CHECK(word == 40);

    TH_TRY(team_agree(team, TH_OK, error));
    ThError said;
    DRILL_CHECK(team_agree(team, th_refuse(&said, "all"), &said) == TH_BAD_INPUT);
    DRILL_CHECK(!strcmp(said.message, "all"));
    DRILL_CHECK(team_agree(team, team->rank ? th_fail(&said, "some") : TH_OK, &said) == TH_FAILED);
    DRILL_CHECK(!strcmp(said.message, "rank 1: some"));
    return TH_OK;
}

/* ---- On the device ---- */

typedef struct Trial {
    ThCollective collective;
    bool is_in_place;
    int64_t first, stride, members, own; /* the group's ranks are first, first + stride, ... */
    char *memory;                        /* on the device */
    int64_t ticket;
} Trial;

static int64_t sent_count(const Trial *trial) {
    const ThCollective *c = &trial->collective;
    return c->count * (c->kind == TH_REDUCE_SCATTER ? trial->members : 1);
}

static int64_t received_count(const Trial *trial) {
    const ThCollective *c = &trial->collective;
    return c->count * (c->kind == TH_ALL_GATHER ? trial->members : 1);
}

static double rounded(double value, ThDtype dtype) {
    double narrow;
    elements_convert(&narrow, dtype, &value, TH_F64, 1);
    return element_load(&narrow, dtype, 0);
}

/* Of such different sizes that the order of a sum shows in its bits. */
static double sent_value(const Trial *trial, int64_t member, int64_t index) {
    uint64_t bits =
        th_random_bits((uint64_t)(trial->first + member * trial->stride), (uint64_t)index);
    return rounded((double)(bits >> 40) / (double)(1 << (16 + bits % 8)) / 1.1,
                   trial->collective.dtype);
}

static double expected_value(const Trial *trial, int64_t index) {
    const ThCollective *c = &trial->collective;
    if (c->kind == TH_ALL_GATHER)
        return sent_value(trial, index / c->count, index % c->count);
    if (c->kind == TH_BROADCAST)
        return sent_value(trial, c->root, index);
    index += c->kind == TH_REDUCE_SCATTER ? trial->own * c->count : 0;
    double total = sent_value(trial, 0, index);
    for (int64_t member = 1; member < trial->members; member++) {
        double value = sent_value(trial, member, index);
        total =
            c->combine == TH_COMBINE_MAX ? fmax(total, value) : rounded(total + value, c->dtype);
    }
    return total;
}

static ThStatus begin_trial(Drill *drill, Trial *trial, double *values, ThError *error) {
    ThCollective *c = &trial->collective;
    int64_t size = th_dtype_size(c->dtype), count = sent_count(trial);
    TH_TRY(device_allocate(&drill->device, (count + received_count(trial)) * size,
                           (void **)&trial->memory, error));
    char *send = trial->memory;
    c->receive = trial->is_in_place ? send : send + count * size;
    if (trial->is_in_place && c->kind == TH_ALL_GATHER)
        send += trial->own * c->count * size;
    c->send = send;
    for (int64_t i = 0; i < count; i++)
        values[i] = sent_value(trial, trial->own, i);
    TH_TRY(device_upload(&drill->device, send, c->dtype, values, TH_F64, count, error));
    return team_begin(&drill->team, *c, &trial->ticket, error);
}

static ThStatus check_trial(Drill *drill, const Trial *trial, double *values, ThError *error) {
    const ThCollective *c = &trial->collective;
    TH_TRY(team_progress(&drill->team, error));
    TH_TRY(team_await(&drill->team, trial->ticket, error));
    TH_TRY(team_settle(&drill->team, error));
    TH_TRY(device_download(&drill->device, values, TH_F64, c->receive, c->dtype,
                           received_count(trial), error));
    for (int64_t i = 0; i < received_count(trial); i++)
        if (values[i] != expected_value(trial, i))
            return th_fail(error, "collective %d of %lld %s: element %lld is %.17g, not %.17g",
                           c->kind, (long long)c->count, th_dtype_name(c->dtype), (long long)i,
                           values[i], expected_value(trial, i));
    return TH_OK;
}

enum { LONGEST = 300007 }; /* takes several rounds, and divides by no count of ranks */

static const Trial trials[] = {
    {{.kind = TH_ALL_REDUCE, .dtype = TH_F32, .count = 1}},
    {{.kind = TH_ALL_REDUCE, .dtype = TH_F32, .count = 4097}},
    {{.kind = TH_ALL_REDUCE, .dtype = TH_F64, .count = LONGEST}, .is_in_place = true},
    {{.kind = TH_ALL_REDUCE, .dtype = TH_F64, .count = 5}, .is_in_place = true},
    {{.kind = TH_ALL_REDUCE, .dtype = TH_U8, .count = 77, .combine = TH_COMBINE_MAX}},
    {{.kind = TH_REDUCE_SCATTER, .dtype = TH_F32, .count = LONGEST / 2}},
    {{.kind = TH_REDUCE_SCATTER, .dtype = TH_F32, .count = 3, .combine = TH_COMBINE_MAX}},
    {{.kind = TH_ALL_GATHER, .dtype = TH_F64, .count = LONGEST / 4}, .is_in_place = true},
    {{.kind = TH_ALL_GATHER, .dtype = TH_BF16, .count = 1001}},
    {{.kind = TH_ALL_GATHER, .dtype = TH_F16, .count = 7}, .is_in_place = true},
    {{.kind = TH_ALL_GATHER, .dtype = TH_U8, .count = 0}},
    {{.kind = TH_BROADCAST, .dtype = TH_F64, .count = LONGEST / 4}, .is_in_place = true},
    {{.kind = TH_BROADCAST, .dtype = TH_I64, .count = 9, .root = 1}},
};

/* All are under way at once, with a collective of the host among them, and end in reverse. */
static ThStatus run_trials(Drill *drill, int64_t stride, double *values, ThError *error) {
    Team *team = &drill->team;
    Trial open[TH_COUNT(trials)] = {0};
    int64_t group = 0, first = team->rank % stride;
    ThStatus status = stride > 1 ? team_split(team, first, &group, error) : TH_OK;
    for (int64_t i = 0; status == TH_OK && i < TH_COUNT(trials); i++) {
        open[i] = (Trial){trials[i].collective,
                          trials[i].is_in_place,
                          first,
                          stride,
                          th_ceil_div(team->size - first, stride),
                          team->rank / stride};
        open[i].collective.group = group;
        open[i].collective.root %= open[i].members;
        status = begin_trial(drill, &open[i], values, error);
    }
    if (status == TH_OK)
        status = team_combine(team, TH_COMBINE_SUM, NULL, 0, error);
    for (int64_t i = TH_COUNT(trials) - 1; status == TH_OK && i >= 0; i--)
        status = check_trial(drill, &open[i], values, error);
    for (int64_t i = 0; i < TH_COUNT(trials); i++)
        device_release(&drill->device, open[i].memory);
    return status;
}

ThStatus drill_device_collectives(Drill *drill, ThError *error) {
    double *values = NEW(double, LONGEST * drill->team.size);
    ThStatus status = values ? run_trials(drill, 1, values, error) : th_out_of_memory(error);
    if (status == TH_OK)
        status = run_trials(drill, 2, values, error);
    memory_free(values);
    return status;
}

/* Untouched pages of the sender cost no memory. */
ThStatus drill_huge_broadcast(Drill *drill, ThError *error) {
    const int64_t bytes = (INT64_C(1) << 31) + 12345;
    char *data =
        mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    DRILL_CHECK(data != MAP_FAILED);
    madvise(data, (size_t)bytes, MADV_HUGEPAGE);
    if (drill->team.rank == 0)
        data[0] = data[bytes - 1] = 7;
    ThStatus status = team_broadcast(&drill->team, data, bytes, error);
    bool has_arrived = data[0] == 7 && data[bytes - 2] == 0 && data[bytes - 1] == 7;
    munmap(data, (size_t)bytes);
    TH_TRY(status);
    DRILL_CHECK(has_arrived);
    return TH_OK;
}
