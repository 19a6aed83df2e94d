/* The recordings under a path that can be trained on. Only their headers are in memory. */
#ifndef EEG_CORPUS_H
#define EEG_CORPUS_H

#include "settings.h"

typedef struct Corpus {
    const ThHost *host;
    Recordings recordings;
    int64_t file_count, bad_file_count, warning_count;
    ThError first_loss; /* why the first file or recording was left out */
} Corpus;

/* Call corpus_free whatever the result. */
ThStatus corpus_read(Corpus *corpus, const Settings *settings, const ThHost *host, ThError *error);
void corpus_free(Corpus *corpus);

/* Shows the first few warnings, on one rank. */
TH_PRINTF(2, 3) void corpus_warn(Corpus *corpus, const char *format, ...);
void corpus_leave_out(Corpus *corpus, ThOmission kind, const ThError *cause);
/* Why a recording is of no use with these settings; false if it is of use. */
bool recording_is_useless(const Recording *recording, const Settings *settings, ThError *cause);
/* False if it is too short at any rate, as a table of subjects is. Its channels do not count. */
bool recording_may_fill_window(const Recording *recording, const Settings *settings);

#endif
