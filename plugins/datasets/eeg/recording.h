/* What a file's header says of a recording: enough to fetch any of its samples later.
 *
 * Every format is seen as a row of records, each with a few samples of every channel. In EDF these
 * are its data records; in an array or a table a record is one step of time. */
#ifndef EEG_RECORDING_H
#define EEG_RECORDING_H

#include <trainhost/heap.h>
#include <trainhost/plugin.h>

#include "storage.h"

enum { LABEL_BYTES = 48, MOST_CHANNELS = 4096, NO_NUMBER = -1 };

typedef struct Channel {
    char label[LABEL_BYTES]; /* UTF-8; its position, from "0", in a file without labels */
    uint64_t electrode;      /* the same for all spellings of one electrode's name */
    double gain, offset;     /* from the stored number to microvolts */
    int64_t position;        /* its first byte in a record; in a table, its column */
    int32_t per_record;      /* samples */
    bool is_eeg;
    bool is_signal; /* false for text and unused slots, which cannot be asked for by name either */
} Channel;

/* A stretch without a pause. No window reaches over its ends. */
typedef struct Segment {
    int64_t position; /* of its first record: a byte of the file; in a table, a row */
    int64_t records;
    double onset; /* in seconds from the recording's first sample */
} Segment;

typedef struct Table Table;

typedef struct Recording {
    char *name;      /* for messages: the path, and which part of the file if it has several */
    char *data_path; /* the file with the samples */
    Channel *channels;
    int64_t channel_count;
    bool has_labels;
    bool borrows_channels; /* from an earlier recording with the same */
    Segment *segments;
    int64_t segment_count, segment_capacity;
    double record_seconds; /* 0 if the rate is not known */
    int64_t record_bytes;  /* from one record to the next */
    Encoding encoding;
    Table *table; /* NULL unless the samples are text */

    /* What a dictionary adds. */
    char *image;
    int64_t label, subject; /* or NO_NUMBER */
} Recording;

typedef struct Recordings {
    Recording *items;
    int64_t count, capacity;
} Recordings;

/* What the user knows and a file may not say. */
typedef struct Assumptions {
    double source_rate;
    const char *source_unit;
    ThStrings source_channels;
    bool time_first;
} Assumptions;

/* The opening of one file. */
typedef struct Opening Opening;
struct Opening {
    const ThHost *host;
    const char *path;
    const Assumptions *assumed;
    Recordings *found;
    void *context;
    void (*warn)(const Opening *opening, const char *text);
    /* NULL unless annotations are wanted. False if memory ran out. */
    bool (*annotate)(const Opening *opening, double onset, double seconds, const char *text);
};

/* Appends the file's recordings to `found`; after a failure, none. A message names the file. */
ThStatus recordings_open(const Opening *opening, ThError *error);
void recordings_free(Recordings *recordings);
void recording_free(Recording *recording);

/* 0 if it is not known. */
double recording_rate(const Recording *recording, const Channel *channel);
int64_t recording_records(const Recording *recording);
int64_t recording_eeg_count(const Recording *recording);

/* ---- For the readers of the formats, whose messages need not name the file ---- */

ThStatus edf_open(const Opening *opening, ThError *error);
ThStatus brainvision_open(const Opening *opening, ThError *error);
ThStatus arrays_open(const Opening *opening, ThError *error);
ThStatus csv_open(const Opening *opening, ThError *error);

/* Appends one, valid until the next. Its channels are unnamed EEG in microvolts, with one sample
 * in a record. */
ThStatus recording_add(const Opening *opening, int64_t channel_count, Recording **added,
                       ThError *error);
ThStatus recording_add_segment(Recording *recording, Segment segment, ThError *error);
/* Labels a channel, decides whether it is EEG, and folds the unit into its gain and offset. Gives
 * false for EEG whose unit neither the file nor the user has stated. */
bool channel_describe(Channel *channel, const char *label, const char *unit,
                      const Assumptions *assumed);
TH_PRINTF(2, 3) void opening_warn(const Opening *opening, const char *format, ...);

#endif
