/* How recordings and utterances lie in memory. There may be many millions, so each takes room only
 * for what sets it apart from the whole of a plain file. */
#include "corpus.h"

enum { IS_FILE, IS_COMMAND, IS_MEMBER };

/* What stands before a member's name. */
typedef struct Place {
    const char *tar;
    int64_t offset, size;
} Place;

static char *pack_member(Corpus *corpus, const ThLocation *location) {
    const char *last = corpus->recording_count
                           ? corpus_source(corpus, corpus->recording_count - 1).location.path
                           : "";
    Place place = {strcmp(last, location->path) ? location->path : last, location->offset,
                   location->size};
    if (place.tar != last && !th_pool_keep(&corpus->pool, &place.tar))
        return NULL;
    char *packed = th_pool_take(&corpus->pool, sizeof place + strlen(location->member) + 1);
    if (packed)
        stpcpy(mempcpy(packed, &place, sizeof place), location->member);
    return packed;
}

/* The listed path is most often the end of the whole one. */
static char *pack_path(Corpus *corpus, const char *path, const char *listed, uint16_t *listed_at) {
    size_t length = strlen(path), tail = strlen(listed);
    bool is_within = tail <= length && !strcmp(path + length - tail, listed);
    *listed_at = (uint16_t)(is_within ? length - tail : length + 1); /* within PATH_MAX */
    char *packed = th_pool_take(&corpus->pool, *listed_at + tail + 1);
    if (packed)
        memcpy(mempcpy(packed, path, *listed_at), listed, tail + 1);
    return packed;
}

ThStatus corpus_add_recording(Corpus *corpus, AudioSource source, const char *listed,
                              int64_t *number, ThError *error) {
    if ((*number = corpus->recording_count) == MOST_ITEMS)
        return th_refuse(error, "there are more than the limit of %d recordings", MOST_ITEMS);
    const char *path = source.command ? source.command : source.location.path;
    Recording recording = {.kind = source.command           ? IS_COMMAND
                                   : source.location.member ? IS_MEMBER
                                                            : IS_FILE};
    recording.packed = recording.kind == IS_MEMBER
                           ? pack_member(corpus, &source.location)
                           : pack_path(corpus, path, listed, &recording.listed_at);
    if (!recording.packed ||
        !th_grow(&corpus->recordings, *number, &corpus->recording_capacity, sizeof recording))
        return th_out_of_memory(error);
    corpus->recordings[corpus->recording_count++] = recording;
    return TH_OK;
}

AudioSource corpus_source(const Corpus *corpus, int64_t number) {
    const Recording *recording = &corpus->recordings[number];
    const char *root = corpus->options->root;
    if (recording->kind == IS_FILE)
        return (AudioSource){{recording->packed}};
    if (recording->kind == IS_COMMAND)
        return (AudioSource){{root ? root : "."}, recording->packed};
    Place place;
    memcpy(&place, recording->packed, sizeof place);
    return (AudioSource){{place.tar, recording->packed + sizeof place, place.offset, place.size}};
}

const char *corpus_listed(const Corpus *corpus, int64_t number) {
    const Recording *recording = &corpus->recordings[number];
    return recording->packed +
           (recording->kind == IS_MEMBER ? sizeof(Place) : recording->listed_at);
}

/* An utterance is a byte of flags, its recording's number, those of its figures that are not the
 * usual ones, and its name and transcript, if it has its own. */
enum { START, LENGTH, CHANNEL, SPEED, GAIN, FIGURES };
enum { TAKES_FIRST_CHANNEL = 1 << FIGURES, HAS_NAME = 2 << FIGURES, HAS_TEXT = 4 << FIGURES };

static const double usual[FIGURES] = {0, TO_THE_END, ALL_CHANNELS, 1, 1};

static ThStatus pack_utterance(Corpus *corpus, const Utterance *utterance, char **packed,
                               ThError *error) {
    int32_t recording = (int32_t)utterance->recording;
    bool has_name = strcmp(utterance->name, corpus_listed(corpus, recording)) != 0;
    int flags = (utterance->channel == 0 ? TAKES_FIRST_CHANNEL : 0) | (has_name ? HAS_NAME : 0) |
                (utterance->text ? HAS_TEXT : 0);
    double figures[FIGURES] = {utterance->stretch.start, utterance->stretch.length,
                               utterance->channel == 0 ? ALL_CHANNELS : (double)utterance->channel,
                               utterance->speed, utterance->gain};
    size_t figure_bytes = 0, name_bytes = has_name ? strlen(utterance->name) + 1 : 0;
    size_t text_bytes = utterance->text ? strlen(utterance->text) + 1 : 0;
    for (int i = 0; i < FIGURES; i++)
        if (figures[i] != usual[i]) {
            flags |= 1 << i;
            figures[figure_bytes / sizeof(double)] = figures[i];
            figure_bytes += sizeof(double);
        }
    char *to =
        th_pool_take(&corpus->pool, 1 + sizeof recording + figure_bytes + name_bytes + text_bytes);
    if (!to)
        return th_out_of_memory(error);
    *packed = to;
    *to = (char)flags;
    to = mempcpy(mempcpy(to + 1, &recording, sizeof recording), figures, figure_bytes);
    to = mempcpy(to, utterance->name, name_bytes);
    if (utterance->text)
        memcpy(to, utterance->text, text_bytes);
    return TH_OK;
}

ThStatus corpus_pack(Corpus *corpus, const Utterance *utterance, ThError *error) {
    if (corpus->count == MOST_ITEMS)
        return th_refuse(error, "there are more than the limit of %d utterances", MOST_ITEMS);
    if (!th_grow((void *)&corpus->utterances, corpus->count, &corpus->capacity, sizeof(char *)))
        return th_out_of_memory(error);
    TH_TRY(pack_utterance(corpus, utterance, &corpus->utterances[corpus->count], error));
    corpus->count++;
    return TH_OK;
}

Utterance corpus_utterance(const Corpus *corpus, int64_t number) {
    const char *from = corpus->utterances[number];
    int flags = (uint8_t)*from++;
    int32_t recording;
    memcpy(&recording, from, sizeof recording);
    from += sizeof recording;
    double figures[FIGURES];
    memcpy(figures, usual, sizeof usual);
    for (int i = 0; i < FIGURES; i++)
        if (flags & 1 << i) {
            memcpy(&figures[i], from, sizeof(double));
            from += sizeof(double);
        }
    const char *text = flags & HAS_NAME ? from + strlen(from) + 1 : from;
    return (Utterance){flags & HAS_NAME ? from : corpus_listed(corpus, recording),
                       flags & HAS_TEXT ? text : NULL,
                       recording,
                       {figures[START], figures[LENGTH]},
                       flags & TAKES_FIRST_CHANNEL ? 0 : (int64_t)figures[CHANNEL],
                       figures[SPEED],
                       figures[GAIN]};
}

ThStatus corpus_replace_text(Corpus *corpus, int64_t number, const char *text, ThError *error) {
    Utterance utterance = corpus_utterance(corpus, number);
    size_t length = strlen(text);
    if (length <= strlen(utterance.text)) {
        memcpy((char *)utterance.text, text, length + 1);
        return TH_OK;
    }
    utterance.text = text;
    return pack_utterance(corpus, &utterance, &corpus->utterances[number], error);
}
