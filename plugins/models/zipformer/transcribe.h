/* The model's uses: error rates against the transcripts, and transcripts of new recordings. */
#ifndef ZIPFORMER_TRANSCRIBE_H
#define ZIPFORMER_TRANSCRIBE_H

#include "search.h"

enum { SCORE_WER, SCORE_CER, SCORES };

#define ERRORS_HEADING "name\twords\tsubstitutions\tdeletions\tinsertions\talignment\n"

ThStatus score(const void *self, const void *options, ThSession *session, ThScorecard *card,
               ThError *error);
ThStatus predict(const void *self, const void *options, ThSession *session, ThError *error);
ThStatus preview(const void *self, const void *options, ThSession *session, ThError *error);

#endif
