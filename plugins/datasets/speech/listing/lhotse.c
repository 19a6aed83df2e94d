/* lhotse's cuts. Features that they have stored are passed over: all is computed from the audio. */
#include "corpus.h"

#define SUPERVISION_SLACK 0.05 /* seconds that one may stick out of its cut */

static const char *string_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static double number_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : (double)NAN;
}

bool is_lhotse_item(const json_t *object) {
    return th_ends_in(string_at(object, "type"), "Cut") || json_object_get(object, "sources") ||
           json_object_get(object, "supervisions");
}

static ThStatus read_transforms(const json_t *recording, Utterance *utterance, ThError *error) {
    size_t i;
    const json_t *transform;
    json_array_foreach(json_object_get(recording, "transforms"), i, transform) {
        const char *name = string_at(transform, "name");
        double factor = number_at(json_object_get(transform, "kwargs"), "factor");
        if (!strcmp(name, "Speed"))
            utterance->speed *= factor;
        else if (!strcmp(name, "Volume"))
            utterance->gain *= factor;
        else if (strcmp(name, "Resample") != 0)
            return th_refuse(error,
                             "the transform \"%s\" is not supported, only Speed, Volume and "
                             "Resample; store its result with save_audios",
                             name);
    }
    return utterance->speed >= 0.25 && utterance->speed <= 4 && fabs(utterance->gain) <= 1e4
               ? TH_OK
               : th_refuse(error, "the factor of a transform is missing or out of range");
}

/* The source that holds the cut's channels; `within` is their place in it. */
static const json_t *find_source(const json_t *recording, const json_t *wanted, int64_t *within) {
    if (json_array_size(wanted) == 1)
        wanted = json_array_get(wanted, 0);
    size_t i, place;
    const json_t *source, *channel;
    json_array_foreach(json_object_get(recording, "sources"), i, source) {
        const json_t *channels = json_object_get(source, "channels");
        *within = ALL_CHANNELS;
        if (!wanted || json_equal(channels, wanted))
            return source;
        json_array_foreach(channels, place, channel) {
            *within = (int64_t)place;
            if (json_equal(channel, wanted))
                return source;
        }
    }
    return NULL;
}

static ThStatus read_audio(const Line *line, const json_t *cut, Utterance *utterance,
                           ThError *error) {
    const json_t *recording = json_object_get(cut, "recording");
    if (!json_is_object(recording))
        return th_refuse(error, "the cut has no recording, and stored features are not read");
    TH_TRY(read_transforms(recording, utterance, error));
    const json_t *source =
        find_source(recording, json_object_get(cut, "channel"), &utterance->channel);
    if (!source)
        return th_refuse(error, "a cut must take one channel of a source, or all of one source");
    const char *type = string_at(source, "type");
    bool is_command = !strcmp(type, "command");
    if (!is_command && strcmp(type, "file") != 0)
        return th_refuse(error,
                         "its source of type \"%s\" is not a local file; store it with save_audios",
                         type);
    TH_TRY(line_find_recording(line, string_at(source, "source"), is_command, &utterance->recording,
                               error));
    /* A cut's times are those of the transformed audio. */
    Stretch stretch = {number_at(cut, "start") * utterance->speed,
                       number_at(cut, "duration") * utterance->speed};
    if (!(stretch.start >= 0 && stretch.length > 0 &&
          stretch.start + stretch.length <= MOST_SECONDS))
        return th_refuse(error, "\"start\" and \"duration\" must be numbers of seconds");
    utterance->stretch = stretch;
    if (utterance->recording != NO_RECORDING) {
        Recording *known = &line->corpus->recordings[utterance->recording];
        known->seconds = fmax(known->seconds, stretch.start + stretch.length);
    }
    return TH_OK;
}

typedef struct Supervision {
    double start;
    size_t place;
    const char *text;
} Supervision;

static int by_start(const void *left, const void *right) {
    const Supervision *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return a->place < b->place ? -1 : 1;
}

/* Leaves `text` NULL if no supervision has one. */
static ThStatus join_texts(const json_t *cut, Supervision *spoken, char **text, ThError *error) {
    size_t i, count = 0, bytes = 0;
    const json_t *item;
    json_array_foreach(json_object_get(cut, "supervisions"), i, item) {
        const char *words = json_string_value(json_object_get(item, "text"));
        double start = number_at(item, "start"), end = start + number_at(item, "duration");
        if (!words)
            continue;
        if (start < -SUPERVISION_SLACK || end > number_at(cut, "duration") + SUPERVISION_SLACK)
            return th_refuse(error,
                             "a supervision reaches outside its cut, so the audio lacks some "
                             "of its words; use trim_to_supervisions");
        spoken[count++] = (Supervision){isnan(start) ? 0 : start, i, words};
        bytes += strlen(words) + 1;
    }
    if (count == 0)
        return TH_OK;
    qsort(spoken, count, sizeof *spoken, by_start);
    char *end = *text = malloc(bytes);
    for (i = 0; end && i < count; i++)
        end = stpcpy(stpcpy(end, i ? " " : ""), spoken[i].text);
    return end ? TH_OK : th_out_of_memory(error);
}

ThStatus lhotse_add_cut(const Line *line, const json_t *cut, ThError *error) {
    const char *type = string_at(cut, "type");
    if (json_object_get(cut, "sources"))
        return th_refuse(error, "this is a lhotse recording; give the cuts, which "
                                "`lhotse cut simple` makes from recordings and supervisions");
    if (!strcmp(type, "MixedCut") || !strcmp(type, "PaddingCut"))
        return th_refuse(error, "a %s is not supported; store its audio with save_audios", type);
    Utterance utterance = UTTERANCE(string_at(cut, "id"));
    TH_TRY(read_audio(line, cut, &utterance, error));
    char *text = NULL;
    Supervision *spoken =
        calloc(json_array_size(json_object_get(cut, "supervisions")) + 1, sizeof *spoken);
    ThStatus status = spoken ? join_texts(cut, spoken, &text, error) : th_out_of_memory(error);
    utterance.text = text;
    if (status == TH_OK)
        status = corpus_add(line->corpus, utterance, error);
    free(spoken);
    free(text);
    return status;
}
