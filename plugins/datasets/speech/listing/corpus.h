/* Which utterances a dataset has: their transcripts, and where their audio lies. */
#ifndef SPEECH_CORPUS_H
#define SPEECH_CORPUS_H

#include <jansson.h>

#include <trainhost/endings.h>
#include <trainhost/presence.h>
#include <trainhost/text.h>

#include "../audio/sound.h"

/* By how much a listed stretch may pass the end of its recording, as in Kaldi. */
#define OVERSHOOT_SECONDS 0.5
#define MOST_SECONDS 1e7
#define MOST_ITEMS INT32_MAX
enum { MOST_NAMED = 5 }; /* warnings of one kind, before they are only counted */

extern const char *const audio_endings[];

typedef struct CorpusOptions {
    const char *path, *root;
    ThStrings include, exclude;
    bool skip_missing, run_commands, trust_durations;
} CorpusOptions;

typedef struct Recording {
    double seconds; /* 0 until it is known, and if it cannot be read */
    int32_t rate;   /* 0 unless it was measured */
    /* For corpus_source and corpus_listed. */
    uint16_t kind, listed_at;
    const char *packed;
} Recording;

typedef struct Utterance {
    const char *name;
    const char *text; /* NULL if it has no transcript */
    int64_t recording;
    Stretch stretch;
    int64_t channel;
    double speed, gain; /* of a lhotse cut's transforms */
} Utterance;

/* The whole of a recording, as it is. */
#define UTTERANCE(...)                                                                             \
    ((Utterance){__VA_ARGS__, .stretch = {0, TO_THE_END}, ALL_CHANNELS, .speed = 1, .gain = 1})

/* Starts as {host, options}. All that its items point to belongs to it. */
typedef struct Corpus {
    const ThHost *host;
    const CorpusOptions *options;
    Recording *recordings;
    int64_t recording_count, recording_capacity;
    char **utterances; /* for corpus_utterance */
    int64_t count, capacity;
    ThPool pool;
    /* While it is being read. */
    ThMap recording_numbers; /* by their listed paths */
    const char *base;        /* the folder that the last listed path was found from */
    ThPresence presence;
    int64_t missing;
} Corpus;

/* Reads `options->path`, and opens no audio. Free the corpus also after a failure. */
ThStatus corpus_read(Corpus *corpus, ThError *error);
void corpus_free(Corpus *corpus);
Utterance corpus_utterance(const Corpus *corpus, int64_t number);
/* Of a recording: where its audio lies, and its path, command or member as that was listed. */
AudioSource corpus_source(const Corpus *corpus, int64_t number);
const char *corpus_listed(const Corpus *corpus, int64_t number);
/* Of an utterance that has a transcript. Copies the text. */
ThStatus corpus_replace_text(Corpus *corpus, int64_t number, const char *text, ThError *error);
/* Finds the lengths that are not known. An unreadable recording is reported when it is read. */
ThStatus corpus_measure(Corpus *corpus, ThError *error);
/* Of the stretch that is read, before any change of speed; 0 if the recording cannot be read. */
double utterance_seconds(const Corpus *corpus, const Utterance *utterance);

/* ---- For the readers of each format ---- */

#define NO_RECORDING (-1)
#define MOST_LIST_BYTES ((int64_t)4 << 30)

/* Frees a string from malloc and returns a copy. NULL if it was NULL or cannot be kept. */
char *corpus_keep(Corpus *corpus, char *text);
/* Copies the strings. `listed` is NULL for a tar's member. */
ThStatus corpus_add_recording(Corpus *corpus, AudioSource source, const char *listed,
                              int64_t *number, ThError *error);
/* Copies its strings. Passes over one without a recording, or that `include` or `exclude` bar. */
ThStatus corpus_add(Corpus *corpus, Utterance utterance, ThError *error);
/* The same, whatever it is. */
ThStatus corpus_pack(Corpus *corpus, const Utterance *utterance, ThError *error);

/* A place in a text file, and the corpus that it is read into. */
typedef struct Line {
    Corpus *corpus;
    const char *path;
    int64_t number;
    void *context;
} Line;

typedef ThStatus (*LineVisitor)(const Line *line, char *text, ThError *error);

/* Visits the lines that are not blank, trimmed; a failure's message gains the file and the line.
 * A file ending in .gz is decompressed. */
ThStatus lines_visit(Line start, LineVisitor visit, ThError *error);
/* Cuts the first word off a line. */
char *line_take_word(char **text);
/* With a decimal point or comma. */
bool seconds_parse(const char *text, double *seconds);

/* The recording that a line names by its path, or by a shell command; one that is missing, with
 * `skip_missing`, is NO_RECORDING. */
ThStatus line_find_recording(const Line *line, const char *listed, bool is_command, int64_t *number,
                             ThError *error);

ThStatus folder_read(Corpus *corpus, const char *path, ThError *error);
/* One audio file; its name starts at `name_at` within its path. */
ThStatus folder_add_file(Corpus *corpus, const char *path, size_t name_at, ThError *error);
ThStatus tar_read(Corpus *corpus, const char *path, ThError *error);
ThStatus kaldi_read(Corpus *corpus, const char *folder, ThError *error);
ThStatus manifest_read(Corpus *corpus, const char *path, ThError *error);
bool is_lhotse_item(const ThJson *object);
ThStatus lhotse_add_cut(const Line *line, const ThJson *cut, ThError *error);
/* The transcript of a manifest's line or of a tar's .json member; NULL if it has none. */
ThStatus manifest_find_text(const ThJson *object, const char **text, ThError *error);

#endif
