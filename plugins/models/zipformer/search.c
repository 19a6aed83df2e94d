#include "search.h"

#include "beam.h"
#include "transducer.h"

typedef struct Search {
    const Zipformer *z;
    const Decoding *decoding;
    ThSession *session;
    int64_t utterances, width;
    int64_t *frames; /* of each utterance */
    Beam *beams;
    Recognised *result;
} Search;

static void take_hypothesis(Search *search, int64_t utterance, const Hypothesis *best) {
    const Beam *beam = &search->beams[utterance];
    Recognised *result = search->result;
    result->lengths[utterance] = beam->prefixes[best->prefix].length;
    beam_spell(beam, best->prefix, result->lengths[utterance],
               result->tokens + utterance * result->room);
}

/* ---- CTC ---- */

static ThStatus search_ctc_greedily(Search *search, ThError *error) {
    ThScope s = th_begin(search->session);
    ThArray labels;
    th_output(s, "labels", th_argmax(th_input(s, CTC_LOG_PROBS), -1));
    TH_TRY(th_run(search->session, error));
    TH_TRY(th_fetch(search->session, "labels", &labels, error));
    Recognised *result = search->result;
    for (int64_t i = 0; i < search->utterances; i++) {
        const int64_t *label = (const int64_t *)labels.data + i * labels.shape.dims[1];
        for (int64_t t = 0; t < search->frames[i]; t++)
            if (label[t] != BLANK && (t == 0 || label[t] != label[t - 1]))
                result->tokens[i * result->room + result->lengths[i]++] = label[t];
    }
    return TH_OK;
}

static ThStatus search_ctc_prefixes(Search *search, ThError *error) {
    ThArray log_probs;
    TH_TRY(th_fetch(search->session, CTC_LOG_PROBS, &log_probs, error));
    int64_t frames = log_probs.shape.dims[1], vocabulary = log_probs.shape.dims[2];
    for (int64_t i = 0; i < search->utterances; i++) {
        for (int64_t t = 0; t < search->frames[i]; t++)
            beam_step_ctc(&search->beams[i],
                          (float *)log_probs.data + (i * frames + t) * vocabulary, vocabulary);
        take_hypothesis(search, i, &search->beams[i].kept[0]);
    }
    return TH_OK;
}

/* ---- The transducer. A beam of one is the greedy search. ---- */

/* "next" is [utterances, width, vocabulary]. All frames have the same shapes, and so one plan. */
static void record_next_tokens(const Search *search, int64_t frame) {
    Module root = root_module(search->z, th_begin(search->session));
    ThScope s = root.scope;
    int64_t context = root.z->context_size, rows = search->utterances * search->width;
    int64_t *tokens = TH_SCRATCH(s, int64_t, rows * context);
    for (int64_t i = 0; tokens && i < search->utterances; i++) {
        const Beam *beam = &search->beams[i];
        for (int64_t j = 0; j < beam->kept_count; j++)
            beam_spell(beam, beam->kept[j].prefix, context,
                       tokens + (i * search->width + j) * context);
    }
    Transducer weights = transducer_handed_on(root);
    ThTensor decoded =
        decode(root, weights, th_constant(s, TH_I64, TH_SHAPE(rows, context), tokens), 0);
    decoded = th_reshape(decoded, TH_SHAPE(search->utterances, search->width, -1));
    ThTensor now =
        th_take(th_input(s, JOINER_FRAMES), 1, th_constant(s, TH_I64, TH_SHAPE(1), &frame));
    ThTensor logits = join(weights, now, project_decoded(weights, decoded));
    if (search->decoding->blank_penalty != 0) {
        ThTensor token = th_arange(s, root.z->vocab_size);
        ThTensor is_blank = th_cast(th_equal(token, th_like(token, BLANK)), TH_F32);
        logits = th_sub(logits, th_scale(is_blank, search->decoding->blank_penalty));
    }
    th_output(s, "next", th_log_softmax(logits));
}

/* As icefall ranks them: by the score for each token, with the context that they start from. */
static double mean_score(const Search *search, const Beam *beam, const Hypothesis *hypothesis) {
    return hypothesis->score /
           (double)(beam->prefixes[hypothesis->prefix].length + search->z->context_size);
}

static ThStatus search_transducer(Search *search, int64_t unknown, ThError *error) {
    int64_t vocabulary = search->z->vocab_size;
    for (int64_t t = 0; t < search->result->room; t++) {
        ThArray next;
        record_next_tokens(search, t);
        TH_TRY(th_run(search->session, error));
        TH_TRY(th_fetch(search->session, "next", &next, error));
        for (int64_t i = 0; i < search->utterances; i++)
            if (t < search->frames[i])
                beam_step_transducer(&search->beams[i],
                                     (float *)next.data + i * search->width * vocabulary,
                                     vocabulary, unknown);
    }
    for (int64_t i = 0; i < search->utterances; i++) {
        const Beam *beam = &search->beams[i];
        const Hypothesis *best = beam->kept;
        for (const Hypothesis *other = best + 1; other < beam->kept + beam->kept_count; other++)
            if (mean_score(search, beam, other) > mean_score(search, beam, best))
                best = other;
        take_hypothesis(search, i, best);
    }
    return TH_OK;
}

/* ---- Either ---- */

ThStatus choose_head(const Zipformer *z, const Decoding *decoding, int64_t *head, ThError *error) {
    *head = decoding->head;
    if (*head == HEAD_AUTO)
        *head = z->use_transducer ? HEAD_TRANSDUCER : HEAD_CTC;
    if (*head == HEAD_CTC ? !z->use_ctc : !z->use_transducer)
        return th_refuse(error,
                         "predict.head is \"%s\", but the model has no such head; leave it out",
                         *head == HEAD_CTC ? "ctc" : "transducer");
    if (*head == HEAD_CTC && decoding->blank_penalty != 0)
        return th_refuse(error, "predict.blank_penalty is for the transducer; leave it out");
    return TH_OK;
}

static ThStatus prepare(Search *search, ThError *error) {
    ThArray lengths;
    Recognised *result = search->result;
    TH_TRY(th_fetch(search->session, ENCODED_LENGTHS, &lengths, error));
    size_t count = (size_t)lengths.shape.dims[0];
    if (!(search->frames = calloc(count, sizeof(int64_t))) ||
        !(search->beams = calloc(count, sizeof(Beam))))
        return th_out_of_memory(error);
    search->utterances = result->utterances = (int64_t)count;
    memcpy(search->frames, lengths.data, count * sizeof(int64_t));
    result->room = 1;
    for (int64_t i = 0; i < search->utterances; i++) {
        result->room = th_max_int(result->room, search->frames[i]);
        TH_TRY(beam_start(&search->beams[i], search->width, search->frames[i], error));
    }
    result->tokens = calloc(count * (size_t)result->room, sizeof(int64_t));
    result->lengths = calloc(count, sizeof(int64_t));
    return result->tokens && result->lengths ? TH_OK : th_out_of_memory(error);
}

ThStatus recognise(const Zipformer *z, const Decoding *decoding, int64_t unknown,
                   ThSession *session, Recognised *result, ThError *error) {
    bool is_greedy = decoding->search == SEARCH_GREEDY;
    Search job = {z, decoding, session, .width = is_greedy ? 1 : decoding->beam, .result = result};
    int64_t head;
    *result = (Recognised){0};
    TH_TRY(choose_head(z, decoding, &head, error));
    ThStatus status = prepare(&job, error);
    if (status == TH_OK)
        status = head == HEAD_TRANSDUCER ? search_transducer(&job, unknown, error)
                 : is_greedy             ? search_ctc_greedily(&job, error)
                                         : search_ctc_prefixes(&job, error);
    for (int64_t i = 0; i < job.utterances; i++)
        beam_free(&job.beams[i]);
    free(job.beams);
    free(job.frames);
    return status;
}

void recognised_free(Recognised *result) {
    free(result->tokens);
    free(result->lengths);
}
