/* A tiny Zipformer, and recordings for it. */
#ifndef TESTS_SUPPORT_ZIPFORMER_H
#define TESTS_SUPPORT_ZIPFORMER_H

#include "support/command.h"

/* Writes NAME.jsonl and its recordings, which all differ in length. Each has from 1 to `most_words`
 * words, and a word is a tone at one of `pitches` pitches. */
void write_tones(const char *name, int count, int most_words, int pitches);

/* Writes 20 of those with 3 pitches as tones.jsonl, and zipformer.json. Returns the arguments that
 * train on them with CTC and every random device. */
Path tiny_zipformer(void);

#define WITH_TRANSDUCER                                                                            \
    "--set model.use_transducer=true --set model.use_ctc=false --set model.decoder_dim=8 --set "   \
    "model.joiner_dim=10 --set model.prune_range=2"

/* The same with those arguments. */
Path tiny_zipformer_transducer(void);

#endif
