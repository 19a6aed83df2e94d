/* lhotse's cuts. Features that they have stored are passed over: all is computed from the audio. */
#include "corpus.h"

#define SUPERVISION_SLACK 0.05 /* seconds that one may stick out of its cut */

static const char *string_at(const ThJson *object, const char *key) {
    const char *text = th_json_text(th_json_member(object, key));
    return text ? text : "";
}

static double number_at(const ThJson *object, const char *key) {
    const ThJson *value = th_json_member(object, key);
    return th_json_is(value, TH_JSON_NUMBER) ? value->number : (double)NAN;
}

/* The first item of a list; NULL if it has none. */
static const ThJson *first_at(const ThJson *object, const char *key) {
    return th_json_first(th_json_member(object, key), TH_JSON_ARRAY);
}

bool is_lhotse_item(const ThJson *object) {
    return th_ends_in(string_at(object, "type"), "Cut") || th_json_member(object, "sources") ||
           th_json_member(object, "supervisions");
}

static ThStatus read_transforms(const ThJson *recording, Utterance *utterance, ThError *error) {
    for (const ThJson *transform = first_at(recording, "transforms"); transform;
         transform = transform->next) {
        const char *name = string_at(transform, "name");
        double factor = number_at(th_json_member(transform, "kwargs"), "factor");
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

static bool is_same_channel(const ThJson *a, const ThJson *b) {
    return a->kind == TH_JSON_NUMBER && b->kind == TH_JSON_NUMBER && a->number == b->number;
}

static bool are_same_channels(const ThJson *a, const ThJson *b) {
    if (!a || a->kind != TH_JSON_ARRAY || b->kind != TH_JSON_ARRAY)
        return a && is_same_channel(a, b);
    for (a = a->first, b = b->first; a && b && is_same_channel(a, b); a = a->next)
        b = b->next;
    return !a && !b;
}

/* The source that holds the cut's channels; `within` is their place in it. */
static const ThJson *find_source(const ThJson *recording, const ThJson *wanted, int64_t *within) {
    if (th_json_is(wanted, TH_JSON_ARRAY) && wanted->count == 1)
        wanted = wanted->first;
    for (const ThJson *source = first_at(recording, "sources"); source; source = source->next) {
        *within = ALL_CHANNELS;
        if (!wanted || are_same_channels(th_json_member(source, "channels"), wanted))
            return source;
        *within = 0;
        for (const ThJson *channel = first_at(source, "channels"); channel;
             channel = channel->next, ++*within)
            if (is_same_channel(channel, wanted))
                return source;
    }
    return NULL;
}

static ThStatus read_audio(const Line *line, const ThJson *cut, Utterance *utterance,
                           ThError *error) {
    const ThJson *recording = th_json_member(cut, "recording");
    if (!th_json_is(recording, TH_JSON_OBJECT))
        return th_refuse(error, "the cut has no recording, and stored features are not read");
    TH_TRY(read_transforms(recording, utterance, error));
    const ThJson *source =
        find_source(recording, th_json_member(cut, "channel"), &utterance->channel);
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
static ThStatus join_texts(const ThJson *cut, Supervision *spoken, char **text, ThError *error) {
    size_t count = 0, bytes = 0;
    for (const ThJson *item = first_at(cut, "supervisions"); item; item = item->next) {
        const char *words = th_json_text(th_json_member(item, "text"));
        double start = number_at(item, "start"), end = start + number_at(item, "duration");
        if (!words)
            continue;
        if (start < -SUPERVISION_SLACK || end > number_at(cut, "duration") + SUPERVISION_SLACK)
            return th_refuse(error,
                             "a supervision reaches outside its cut, so the audio lacks some "
                             "of its words; use trim_to_supervisions");
        spoken[count] = (Supervision){isnan(start) ? 0 : start, count, words};
        count++;
        bytes += strlen(words) + 1;
    }
    if (count == 0)
        return TH_OK;
    qsort(spoken, count, sizeof *spoken, by_start);
    char *end = *text = malloc(bytes);
    for (size_t i = 0; end && i < count; i++)
        end = stpcpy(stpcpy(end, i ? " " : ""), spoken[i].text);
    return end ? TH_OK : th_out_of_memory(error);
}

ThStatus lhotse_add_cut(const Line *line, const ThJson *cut, ThError *error) {
    const char *type = string_at(cut, "type");
    if (th_json_member(cut, "sources"))
        return th_refuse(error, "this is a lhotse recording; give the cuts, which "
                                "`lhotse cut simple` makes from recordings and supervisions");
    if (!strcmp(type, "MixedCut") || !strcmp(type, "PaddingCut"))
        return th_refuse(error, "a %s is not supported; store its audio with save_audios", type);
    Utterance utterance = UTTERANCE(string_at(cut, "id"));
    TH_TRY(read_audio(line, cut, &utterance, error));
    char *text = NULL;
    const ThJson *supervisions = th_json_member(cut, "supervisions");
    Supervision *spoken =
        calloc(supervisions ? (size_t)supervisions->count + 1 : 1, sizeof *spoken);
    ThStatus status = spoken ? join_texts(cut, spoken, &text, error) : th_out_of_memory(error);
    utterance.text = text;
    if (status == TH_OK)
        status = corpus_add(line->corpus, utterance, error);
    free(spoken);
    free(text);
    return status;
}
