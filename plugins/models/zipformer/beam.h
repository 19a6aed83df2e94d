/* The hypotheses of a search through one utterance. */
#ifndef ZIPFORMER_BEAM_H
#define ZIPFORMER_BEAM_H

#include <trainhost/base.h>

enum { BLANK = 0, EMPTY_PREFIX = 0 };

/* A string of tokens, as a node of a tree: equal strings are the same node. */
typedef struct Prefix {
    int32_t token, length;
    int32_t parent, first_child, next_sibling; /* 0 for none */
} Prefix;

typedef struct Hypothesis {
    int32_t prefix;
    int32_t token;      /* while it is only offered: what it adds to the prefix, or BLANK */
    double score;       /* the logarithm of the probability of all its alignments so far */
    double after_token; /* for CTC: of those that do not end in a blank */
} Hypothesis;

typedef struct Beam {
    int64_t width;
    Hypothesis *kept, *offered;
    int64_t kept_count, offered_count;
    Prefix *prefixes;
    int64_t prefix_count;
} Beam;

/* Holds the empty string, and has room for so many steps. Call beam_free whatever the result. */
ThStatus beam_start(Beam *beam, int64_t width, int64_t steps, ThError *error);
void beam_free(Beam *beam);

/* Each takes one frame's step. */
void beam_step_ctc(Beam *beam, const float *log_probs, int64_t vocabulary);
/* `log_probs` has a row for each hypothesis. The token `silent` counts as a blank. */
void beam_step_transducer(Beam *beam, const float *log_probs, int64_t vocabulary, int64_t silent);

/* The last `count` tokens of a prefix. In front of its first come a BLANK, then -1s. */
void beam_spell(const Beam *beam, int32_t prefix, int64_t count, int64_t *tokens);

#endif
