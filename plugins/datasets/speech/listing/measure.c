/* The lengths of all recordings, which batches by duration must know in advance. */
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "corpus.h"

enum { MOST_THREADS = 32, SECONDS_BETWEEN_NOTES = 5 };

typedef struct Survey {
    Corpus *corpus;
    bool *is_wanted;
    _Atomic int64_t next;
    atomic_flag has_failed;
    ThError failure;
} Survey;

/* False when there are no more. */
static bool measure_next(Survey *survey) {
    int64_t number = survey->next++;
    if (number >= survey->corpus->recording_count)
        return false;
    if (!survey->is_wanted[number])
        return true;
    Recording *recording = &survey->corpus->recordings[number];
    Sound sound;
    ThError error;
    AudioSource source = corpus_source(survey->corpus, number);
    ThStatus status = sound_measure(&sound, &source, &error);
    if (status == TH_OK) {
        recording->seconds = fmin(sound_seconds(&sound), MOST_SECONDS);
        recording->rate = (int32_t)sound.rate;
    } else if (status == TH_FAILED && !atomic_flag_test_and_set(&survey->has_failed)) {
        survey->failure = error;
    }
    return status != TH_FAILED;
}

static void *help(void *survey) {
    while (measure_next(survey))
        continue;
    return NULL;
}

ThStatus corpus_measure(Corpus *corpus, ThError *error) {
    Survey survey = {corpus, calloc((size_t)corpus->recording_count, sizeof(bool)), 0,
                     ATOMIC_FLAG_INIT};
    if (!survey.is_wanted)
        return th_out_of_memory(error);
    bool wants_any = false;
    for (int64_t i = 0; i < corpus->count; i++) {
        int64_t number = corpus_utterance(corpus, i).recording;
        survey.is_wanted[number] = corpus->recordings[number].seconds == 0;
        wants_any |= survey.is_wanted[number];
    }
    survey.next = wants_any ? 0 : corpus->recording_count;
    pthread_t helpers[MOST_THREADS];
    int64_t started = 0, wanted = th_min_int(corpus->host->threads, corpus->count) - 1;
    while (started < th_min_int(wanted, MOST_THREADS) &&
           pthread_create(&helpers[started], NULL, help, &survey) == 0)
        started++;
    for (time_t noted = time(NULL); measure_next(&survey);)
        if (time(NULL) - noted >= SECONDS_BETWEEN_NOTES) {
            noted = time(NULL);
            th_message(corpus->host, TH_PROGRESS, "measuring the audio: %lld of %lld files",
                       (long long)survey.next, (long long)corpus->recording_count);
        }
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    free(survey.is_wanted);
    return survey.failure.message[0] ? th_fail(error, "%s", survey.failure.message) : TH_OK;
}

double utterance_seconds(const Corpus *corpus, const Utterance *utterance) {
    Stretch stretch = utterance->stretch;
    double rest = fmax(corpus->recordings[utterance->recording].seconds - stretch.start, 0);
    if (stretch.length < 0)
        return rest;
    return stretch.length > rest + OVERSHOOT_SECONDS ? 0 : fmin(stretch.length, rest);
}
