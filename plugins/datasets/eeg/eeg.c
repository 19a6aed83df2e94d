/* Windows of EEG from the files that researchers have. docs/eeg-data.md is the manual. */
#include "electrodes.h"
#include "inspect.h"
#include "montage.h"
#include "stimuli.h"
#include "windows.h"

typedef struct Eeg {
    Settings settings; /* first, so that its fields' offsets are also offsets in this struct */
    Corpus corpus;
    Montage montage;
    Windows windows;
    Stimuli stimuli;
    int64_t classes; /* 0 unless every recording has a label */
} Eeg;

static const ThOption options[] = {
    TH_PATH(Settings, path, NULL, "A folder of recordings, or one file", .required = true),
    TH_STRINGS(Settings, endings, "[\".edf\", \".bdf\", \".vhdr\", \".npy\", \".pth\", \".csv\"]",
               "Which files of a folder are recordings"),
    TH_INTS(Settings, subjects, "[]", "Keeps only these subjects of a dictionary"),
    TH_FLOAT(Settings, max_bad_files, 0.25, "Share of a folder's files that may be unreadable",
             .range = TH_FRACTION),
    TH_STRINGS(Settings, channels, "[]", "Channels by name, in this order; by default all EEG"),
    TH_INT(Settings, channel_count, TH_UNSET,
           "Repeats the channels up to this number, or takes so many neighbours of them",
           .range = "[1, 4096]"),
    TH_CHOICE(Settings, missing_channels, "refuse",
              "A recording that lacks one of `channels` is an error, is left out, or gets zeros",
              .range = "refuse|skip|zero"),
    TH_FLOAT(Settings, rate, TH_UNSET, "Resamples to so many Hz; by default the commonest rate",
             .range = "(0, 1e7]"),
    TH_CHOICE(Settings, scaling, "recording",
              "Standardises each channel over its recording or its window, divides by 10, or "
              "keeps microvolts",
              .range = "recording|window|upstream|microvolts"),
    TH_INT(Settings, length, 512, "Samples in a window", .range = "[2, 16777216]"),
    TH_INT(Settings, hop, TH_UNSET, "Samples from one window to the next; by default `length`",
           .range = TH_POSITIVE),
    TH_CHOICE(Settings, windows, "all", "An epoch covers each recording, or takes one window of it",
              .range = "all|one"),
    TH_CHOICE(Settings, window_start, "random", "Whether training moves windows about in time",
              .range = "random|fixed"),
    TH_CHOICE(Settings, short_recordings, "skip",
              "One shorter than a window is left out, or interpolated to that length",
              .range = "skip|stretch"),
    TH_INTS(Settings, crop, NULL,
            "Uses only the samples from the first number to before the second",
            .range = TH_NON_NEGATIVE, .length = 2),
    TH_FLOAT(Assumptions, source_rate, TH_UNSET, "The rate in Hz of files that state none",
             .range = "[0.001, 1e7]"),
    TH_STRING(Assumptions, source_unit, NULL, "The unit of files that state none: V, mV, uV or nV"),
    TH_STRINGS(Assumptions, source_channels, "[]", "The channel names of files that state none"),
    TH_FLAG(Assumptions, time_first, false, "Arrays are [time, channels], not [channels, time]"),
    TH_PATH(Settings, images, NULL, "A folder of the pictures that subjects saw"),
    TH_INT(Settings, image_size, 224, "Side of the square cut from the middle of a picture",
           .range = "[1, 8192]"),
    TH_INT(Settings, image_short_side, 232, "A picture's shorter side is first scaled to this",
           .range = "[1, 8192]"),
    TH_PATH(Settings, image_features, NULL,
            "In place of `images`, their features: a folder of tensor files, or one with them all"),
    TH_INTS(Settings, image_feature_shape, NULL, "[channels, height, width]; by default as stored",
            .range = "[1, 65536]", .length = 3),
};

/* ---- Starting ---- */

static ThStatus check_settings(const Settings *settings, ThError *error) {
    const char *unit = settings->assumed.source_unit;
    if (unit && unit_microvolts(unit) == 0)
        return th_refuse(error, "source_unit is \"%s\", but must be V, mV, uV or nV", unit);
    for (int64_t i = 0; i < settings->endings.count; i++)
        if (settings->endings.items[i][0] != '.')
            return th_refuse(error, "endings: write \"%s\" with its dot",
                             settings->endings.items[i]);
    if (settings->crop.count && settings->crop.items[0] >= settings->crop.items[1])
        return th_refuse(error, "crop must be [first, end], with the end above the first");
    if (settings->images && settings->image_features)
        return th_refuse(error, "images and image_features are both set; keep one");
    if (settings->image_short_side < settings->image_size)
        return th_refuse(error, "image_short_side must be at least image_size");
    return TH_OK;
}

/* Unless the rows differ from window to window. */
static ThStatus tell_names(const Eeg *eeg, const ThHost *host, ThError *error) {
    ThStrings names = eeg->settings.channels;
    if (names.count == 0 || names.count > eeg->windows.channels)
        return TH_OK;
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    for (int64_t i = 0; stream && i < eeg->windows.channels; i++)
        fprintf(stream, "%s%s", i ? "\n" : "", names.items[i % names.count]);
    ThStatus status = stream && fclose(stream) == 0
                          ? host->set_fact(host, "channel_names", text, error)
                          : th_out_of_memory(error);
    free(text);
    return status;
}

static ThStatus tell_facts(const Eeg *eeg, const ThHost *host, ThError *error) {
    TH_TRY(th_set_fact_number(host, "channels", (double)eeg->windows.channels, error));
    TH_TRY(th_set_fact_number(host, "length", (double)eeg->settings.length, error));
    if (eeg->settings.rate > 0)
        TH_TRY(th_set_fact_number(host, "sample_rate", eeg->settings.rate, error));
    if (eeg->classes > 0)
        TH_TRY(th_set_fact_number(host, "classes", (double)eeg->classes, error));
    return tell_names(eeg, host, error);
}

static int64_t count_classes(const Recordings *recordings) {
    int64_t classes = 0;
    for (int64_t i = 0; i < recordings->count; i++) {
        if (recordings->items[i].label == NO_NUMBER)
            return 0;
        classes = th_max_int(classes, recordings->items[i].label + 1);
    }
    return classes;
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Eeg *eeg = self;
    Settings *settings = &eeg->settings;
    TH_TRY(check_settings(settings, error));
    TH_TRY(corpus_read(&eeg->corpus, settings, host, error));
    TH_TRY(montage_settle(&eeg->montage, settings, &eeg->corpus, error));
    TH_TRY(windows_make(&eeg->windows, settings, &eeg->corpus, error));
    TH_TRY(stimuli_find(&eeg->stimuli, settings, &eeg->corpus, error));
    eeg->classes = count_classes(&eeg->corpus.recordings);
    return tell_facts(eeg, host, error);
}

static void stop(void *self) {
    Eeg *eeg = self;
    stimuli_free(&eeg->stimuli);
    windows_free(&eeg->windows);
    montage_free(&eeg->montage);
    corpus_free(&eeg->corpus);
}

/* ---- Samples ---- */

static int64_t count(const void *self) {
    return ((const Eeg *)self)->windows.count;
}

static void describe(const void *self, int64_t index, ThSampleInfo *info) {
    info->origin = windows_run(&((const Eeg *)self)->windows, index)->source;
}

static ThStatus read_sample(const void *self, const ThSampleRequest *request, ThBatch *sample,
                            ThError *error) {
    const Eeg *eeg = self;
    int64_t source = windows_run(&eeg->windows, request->index)->source;
    const Recording *recording = &eeg->corpus.recordings.items[source];
    ThShape shape = TH_SHAPE(eeg->windows.channels, eeg->settings.length);
    float *values = th_batch_add(sample, "eeg", TH_F32, shape, error);
    double *onset = th_batch_add(sample, "onset", TH_F64, TH_SCALAR_SHAPE, error);
    if (!values || !onset)
        return TH_FAILED;
    TH_TRY(windows_read(&eeg->windows, request, values, onset, error));
    TH_TRY(th_batch_add_int(sample, "recording", source, error));
    if (eeg->classes > 0)
        TH_TRY(th_batch_add_int(sample, "label", recording->label, error));
    return stimuli_add(&eeg->stimuli, recording, sample, error);
}

static ThStatus example(const void *self, ThBatch *sample, ThError *error) {
    const Settings *settings = self;
    int64_t channels = settings->channel_count == TH_UNSET_INT ? settings->channels.count
                                                               : settings->channel_count;
    TH_TRY(th_within("dataset", check_settings(settings, error), error));
    if (channels == 0)
        return th_refuse(error, "dataset: with no path, set `channels` or channel_count");
    if (!th_batch_add(sample, "eeg", TH_F32, TH_SHAPE(channels, settings->length), error))
        return TH_FAILED;
    return stimuli_add_example(settings, sample, error);
}

static ThStatus survey(const void *self, int64_t index, ThBatch *figures, ThError *error) {
    const Eeg *eeg = self;
    int64_t source = windows_run(&eeg->windows, index)->source;
    const Recording *recording = &eeg->corpus.recordings.items[source];
    double records = (double)recording_records(recording);
    TH_TRY(windows_check(&eeg->windows, source, error));
    const Channel *channel = recording->channels;
    while (!channel->is_eeg && channel + 1 < recording->channels + recording->channel_count)
        channel++;
    if (channel->is_eeg && recording->record_seconds > 0)
        TH_TRY(th_batch_add_number(figures, "rate_hz", recording_rate(recording, channel), error));
    TH_TRY(th_batch_add_number(figures, "channels", (double)recording_eeg_count(recording), error));
    return recording->record_seconds > 0
               ? th_batch_add_number(figures, "seconds", records * recording->record_seconds, error)
               : th_batch_add_number(figures, "time_steps", records, error);
}

static ThStatus inspect(void *self, const ThInspection *inspection, ThError *error) {
    TH_TRY(th_within("dataset", check_settings(self, error), error));
    return inspect_file(self, inspection, error);
}

TH_DATASET_PLUGIN(
    "eeg", Eeg, options,
    .summary = "Windows of EEG from EDF, BDF, BrainVision, NumPy, PyTorch and CSV files",
    .start = start, .stop = stop, .count = count, .read = read_sample, .describe = describe,
    .example = example, .inspect = inspect, .suits = inspect_suits, .survey = survey)
