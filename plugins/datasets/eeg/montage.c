#include "montage.h"

#include "electrodes.h"

enum { MOST_RATES = 64, MOST_RATIO = 1024 };

/* ---- Rows ---- */

/* A label spelt just so wins over another spelling of the electrode. */
static int16_t find_channel(const Recording *recording, const char *name) {
    uint64_t electrode = electrode_named(name);
    int16_t found = ABSENT;
    for (int64_t i = recording->channel_count; i-- > 0;) {
        const Channel *channel = &recording->channels[i];
        if (!channel->is_signal || channel->electrode != electrode)
            continue;
        found = (int16_t)i;
        if (!strcmp(channel->label, name))
            break;
    }
    return found;
}

static ThStatus refuse_missing(const Recording *recording, const char *name, ThError *error) {
    char labels[400] = "";
    for (int64_t i = 0, length = 0; i < recording->channel_count; i++) {
        if (!recording->channels[i].is_signal)
            continue;
        bool is_full = length + LABEL_BYTES + 8 > (int64_t)sizeof labels;
        length += sprintf(labels + length, "%s%s", length ? ", " : "",
                          is_full ? "..." : recording->channels[i].label);
        if (is_full)
            break;
    }
    return th_refuse(error, "%s has no channel \"%s\" (it has %s)", recording->name, name, labels);
}

static void pick_all_eeg(Signals *signals) {
    for (int64_t i = 0, row = 0; i < signals->recording->channel_count; i++)
        if (signals->recording->channels[i].is_eeg)
            signals->picks[row++] = (int16_t)i;
}

static ThStatus pick_by_name(const Settings *settings, Signals *signals, ThError *error) {
    const Recording *recording = signals->recording;
    const char *missing = NULL;
    int64_t found = 0;
    for (int64_t row = signals->row_count; row-- > 0;) {
        signals->picks[row] = find_channel(recording, settings->channels.items[row]);
        found += signals->picks[row] != ABSENT;
        missing = signals->picks[row] == ABSENT ? settings->channels.items[row] : missing;
    }
    if (!found && !recording->has_labels && recording_eeg_count(recording) == signals->row_count)
        pick_all_eeg(signals);
    else if (missing && (!found || settings->missing_channels != ZERO_MISSING))
        return refuse_missing(recording, missing, error);
    return TH_OK;
}

ThStatus montage_apply(const Settings *settings, const Recording *recording, Signals *signals,
                       ThError *error) {
    int64_t rows =
        settings->channels.count ? settings->channels.count : recording_eeg_count(recording);
    *signals = (Signals){recording, calloc((size_t)rows, sizeof(int16_t)), rows,
                         recording->record_seconds > 0 ? settings->rate : 0};
    if (!signals->picks)
        return th_out_of_memory(error);
    if (settings->channels.count)
        TH_TRY(pick_by_name(settings, signals, error));
    else
        pick_all_eeg(signals);
    return TH_OK;
}

ThStatus montage_check_rates(const Signals *signals, ThError *error) {
    const Recording *recording = signals->recording;
    for (int64_t row = 0; signals->rate > 0 && row < signals->row_count; row++) {
        if (signals->picks[row] == ABSENT)
            continue;
        const Channel *channel = &recording->channels[signals->picks[row]];
        double rate = recording_rate(recording, channel);
        if (fmax(rate / signals->rate, signals->rate / rate) > MOST_RATIO)
            return th_refuse(error,
                             "%s has \"%s\" at %g Hz, over %d times off the rate of %g Hz; change "
                             "`rate` or `channels`",
                             recording->name, channel->label, rate, MOST_RATIO, signals->rate);
    }
    return TH_OK;
}

/* ---- What was left out of the settings ---- */

static ThStatus take_names_of_fact(Montage *montage, Settings *settings, const char *fact,
                                   ThError *error) {
    montage->names = (const char **)calloc(strlen(fact) + 1, sizeof(char *));
    char *rest = montage->text = strdup(fact);
    if (!montage->names || !rest)
        return th_out_of_memory(error);
    for (settings->channels = (ThStrings){0, montage->names}; rest;)
        montage->names[settings->channels.count++] = strsep(&rest, "\n");
    return TH_OK;
}

static ThStatus take_names_of(Montage *montage, Settings *settings, const Recording *recording,
                              ThError *error) {
    if (!(montage->names = (const char **)calloc((size_t)recording->channel_count, sizeof(char *))))
        return th_out_of_memory(error);
    settings->channels = (ThStrings){0, montage->names};
    for (int64_t i = 0; i < recording->channel_count; i++)
        if (recording->channels[i].is_eeg)
            montage->names[settings->channels.count++] = recording->channels[i].label;
    return TH_OK;
}

static ThStatus settle_channels(Montage *montage, Settings *settings, const Corpus *corpus,
                                ThError *error) {
    const char *known = corpus->host->fact(corpus->host, "channel_names");
    if (known)
        return take_names_of_fact(montage, settings, known, error);
    const Recording *model = NULL, *all = corpus->recordings.items;
    for (const Recording *other = all; other < all + corpus->recordings.count; other++) {
        if (!recording_may_fill_window(other, settings))
            continue;
        if (model && recording_eeg_count(other) != recording_eeg_count(model))
            return th_refuse(error,
                             "%s has %lld EEG channels, but %s has %lld; name those wanted in "
                             "`channels`, or set channel_count to repeat or cut each file's own",
                             model->name, (long long)recording_eeg_count(model), other->name,
                             (long long)recording_eeg_count(other));
        model = !model || (other->has_labels && !model->has_labels) ? other : model;
    }
    return model && model->has_labels ? take_names_of(montage, settings, model, error) : TH_OK;
}

typedef struct Tally {
    double rates[MOST_RATES];
    int64_t votes[MOST_RATES], count;
} Tally;

static void vote(Tally *tally, double rate) {
    int64_t i = 0;
    while (i < tally->count && tally->rates[i] != rate)
        i++;
    if (rate == 0 || i == MOST_RATES)
        return;
    tally->count += i == tally->count;
    tally->rates[i] = rate;
    tally->votes[i]++;
}

/* The one that most of the chosen channels have. */
static void settle_rate(Settings *settings, Corpus *corpus) {
    Tally tally = {0};
    for (int64_t i = 0; i < corpus->recordings.count; i++) {
        const Recording *recording = &corpus->recordings.items[i];
        for (int64_t row = 0; recording->record_seconds > 0 && row < settings->channels.count;
             row++) {
            int16_t pick = find_channel(recording, settings->channels.items[row]);
            vote(&tally,
                 pick == ABSENT ? 0 : recording_rate(recording, &recording->channels[pick]));
        }
    }
    for (int64_t i = 0, named = tally.count; !named && i < corpus->recordings.count; i++) {
        const Recording *recording = &corpus->recordings.items[i];
        for (int64_t j = 0; j < recording->channel_count; j++)
            if (recording->channels[j].is_eeg)
                vote(&tally, recording_rate(recording, &recording->channels[j]));
    }
    int64_t best = 0;
    for (int64_t i = 0; i < tally.count; i++)
        best = tally.votes[i] > tally.votes[best] ? i : best;
    settings->rate = tally.count ? tally.rates[best] : NAN;
    if (tally.count > 1)
        corpus_warn(corpus,
                    "channels differ in rate, as %g and %g Hz; all are resampled to the commonest, "
                    "%g Hz, unless `rate` says otherwise",
                    tally.rates[0], tally.rates[1], settings->rate);
}

ThStatus montage_settle(Montage *montage, Settings *settings, Corpus *corpus, ThError *error) {
    if (!settings->channels.count && settings->channel_count == TH_UNSET_INT)
        TH_TRY(settle_channels(montage, settings, corpus, error));
    if (isnan(settings->rate))
        settings->rate = th_fact_number(corpus->host, "sample_rate", NAN);
    if (!(settings->rate > 0))
        settle_rate(settings, corpus);
    for (int64_t i = 0; settings->rate > 0 && i < corpus->recordings.count; i++) {
        if (corpus->recordings.items[i].record_seconds == 0) {
            corpus_warn(corpus,
                        "%s states no rate; files without one are taken to be at %g Hz, unless "
                        "source_rate says otherwise",
                        corpus->recordings.items[i].name, settings->rate);
            break;
        }
    }
    return TH_OK;
}

void montage_free(Montage *montage) {
    free((void *)montage->names);
    free(montage->text);
}
