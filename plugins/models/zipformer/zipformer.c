/* The plugin's options and inputs. The defaults are icefall's, and give size M. */
#include "transcribe.h"

#define SIZE "[1, 1e5]"
#define FRAMES_OR_ALL "[-1, 1e9]"

enum { PUBLISHED_FEATURES = 80, PUBLISHED_VOCABULARY = 500 };

static const ThOption options[] = {
    TH_INT(Zipformer, feature_dim, TH_UNSET, "Mel bins. By default as the data has them, else 80",
           .range = "[7, 1e5]"),
    TH_INT(Zipformer, vocab_size, TH_UNSET,
           "Tokens, with the blank. By default as the data has them, else 500",
           .range = "[2, 1e7]"),
    TH_INT(Zipformer, layer1_channels, 8, "Channels of the first convolution", .range = SIZE),
    TH_INT(Zipformer, layer2_channels, 32, "Channels of the second", .range = SIZE),
    TH_INT(Zipformer, layer3_channels, 128, "Channels of the third, and of the ConvNeXt block",
           .range = SIZE),

    TH_INTS(Zipformer, downsampling_factor, "[1, 2, 4, 8, 4, 2]",
            "One for each stack: it runs at 50 frames a second divided by this",
            .range = "[1, 1024]"),
    TH_INTS(Zipformer, num_encoder_layers, "[2, 2, 3, 4, 3, 2]",
            "Layers of each stack. In any such list, a single entry serves all stacks",
            .range = "[1, 1000]"),
    TH_INTS(Zipformer, encoder_dim, "[192, 256, 384, 512, 384, 256]", "Width of each stack",
            .range = "[2, 1e5]"),
    TH_INTS(Zipformer, encoder_unmasked_dim, "[192, 192, 256, 256, 256, 192]",
            "Its first channels, which training never masks", .range = "[0, 1e5]"),
    TH_INTS(Zipformer, feedforward_dim, "[512, 768, 1024, 1536, 1024, 768]",
            "Hidden width of a layer's second feed-forward module", .range = "[2, 1e5]"),
    TH_INTS(Zipformer, num_heads, "[4, 4, 4, 8, 4, 4]", "Attention heads", .range = SIZE),
    TH_INTS(Zipformer, query_head_dim, "[32]", "Width of a head's queries and keys", .range = SIZE),
    TH_INTS(Zipformer, value_head_dim, "[12]", "Width of its values", .range = SIZE),
    TH_INTS(Zipformer, pos_head_dim, "[4]", "Width of its query for positions", .range = SIZE),
    TH_INTS(Zipformer, cnn_module_kernel, "[31, 31, 15, 15, 15, 31]",
            "Frames that a convolution module sees; odd", .range = SIZE),
    TH_INT(Zipformer, pos_dim, 48, "Width of the code of a relative position; even", .range = SIZE),

    TH_FLAG(Zipformer, causal, false, "The streaming variant, which sees no later chunk"),
    TH_INTS(Zipformer, chunk_size, "[16, 32, 64, -1]",
            "Its chunks, in frames of 20 ms; -1 is the whole utterance. Training draws one for "
            "each batch, and all else takes the first",
            .range = FRAMES_OR_ALL),
    TH_INTS(Zipformer, left_context_frames, "[64, 128, 256, -1]",
            "Likewise, how far before its chunk a frame attends", .range = FRAMES_OR_ALL),

    TH_FLAG(Zipformer, use_transducer, true, "Has a transducer's decoder and joiner"),
    TH_FLAG(Zipformer, use_ctc, false, "Has a CTC head"),
    TH_FLAG(Zipformer, use_cr_ctc, false,
            "Trains on two views of each utterance, whose CTC outputs must agree"),
    TH_FLOAT(Zipformer, ctc_loss_scale, TH_UNSET,
             "Weight of the CTC loss. By default 0.2 beside a transducer, else 1",
             .range = TH_NON_NEGATIVE),
    TH_FLOAT(Zipformer, cr_loss_scale, 0.2, "Weight of the consistency loss",
             .range = TH_NON_NEGATIVE),
    TH_INT(Zipformer, warm_step, 2000, "Steps until the losses have their final weights",
           .range = TH_NON_NEGATIVE),

    TH_INT(Zipformer, decoder_dim, 512, "Width of the transducer's decoder", .range = SIZE),
    TH_INT(Zipformer, joiner_dim, 512, "Width of its joiner", .range = SIZE),
    TH_INT(Zipformer, context_size, 2, "Tokens that the decoder looks back at",
           .range = "[1, 100]"),
    TH_INT(Zipformer, prune_range, 5, "Places in the transcript that the joiner sees at a frame",
           .range = "[2, 1e5]"),
    TH_FLOAT(Zipformer, simple_loss_scale, 0.5, "Final weight of the loss that chooses them",
             .range = TH_NON_NEGATIVE),
    TH_FLOAT(Zipformer, lm_scale, 0.25, "Share of the decoder alone in that loss",
             .range = TH_FRACTION),
    TH_FLOAT(Zipformer, am_scale, 0, "Share of the encoder alone in it", .range = TH_FRACTION),

    TH_CHOICE(Zipformer, regularizers, "all",
              "Training-only devices: none, those that change gradients (on every pass), or all",
              .range = "none|gradient|all"),
    TH_FLOAT(Zipformer, batch_count, TH_UNSET,
             "Holds their schedules at this count; 100000 suits fine-tuning",
             .range = TH_NON_NEGATIVE),
    TH_FLOAT(Zipformer, ref_duration, 600, "Seconds of audio that count as one batch in them",
             .range = TH_POSITIVE),
    TH_STRINGS(Zipformer, init_modules, NULL,
               "Takes only these modules from train.init, such as encoder_embed and encoder"),
};

static const ThOption decoding_options[] = {
    TH_CHOICE(Decoding, head, "auto", "What transcribes; auto is the transducer if there is one",
              .range = "auto|ctc|transducer"),
    TH_CHOICE(Decoding, search, "greedy",
              "How, here and for the error rates of eval and validation", .range = "greedy|beam"),
    TH_INT(Decoding, beam, 4, "Hypotheses that a beam search keeps", .range = "[1, 1000]"),
    TH_FLOAT(Decoding, blank_penalty, 0, "Taken from the transducer's logit of the blank",
             .range = "[-100, 100]"),
    TH_INT(Decoding, batch_size, 1,
           "Recordings at a time. More are faster, but padding can then change a transcript",
           .range = "[1, 1e5]"),
};

static const char *const score_names[SCORES] = {[SCORE_WER] = "wer", [SCORE_CER] = "cer"};

static ThStatus read_stacks(Zipformer *z, ThError *error) {
#define LIST(option, field)                                                                        \
    { #option, z->option, offsetof(Stack, field) }
    const struct {
        const char *name;
        ThInts values;
        size_t offset;
    } lists[] = {
        LIST(downsampling_factor, downsampling),
        LIST(num_encoder_layers, layers),
        LIST(encoder_dim, width),
        LIST(encoder_unmasked_dim, unmasked_width),
        LIST(feedforward_dim, feedforward_width),
        LIST(num_heads, heads),
        LIST(query_head_dim, query_width),
        LIST(value_head_dim, value_width),
        LIST(pos_head_dim, position_width),
        LIST(cnn_module_kernel, kernel),
    };
#undef LIST
    z->stack_count = z->downsampling_factor.count;
    if (z->stack_count < 1 || z->stack_count > MOST_STACKS)
        return th_refuse(error, "downsampling_factor must list from 1 to %d stacks", MOST_STACKS);
    for (int64_t i = 0; i < TH_COUNT(lists); i++) {
        ThInts values = lists[i].values;
        if (values.count != 1 && values.count != z->stack_count)
            return th_refuse(error,
                             "%s has %lld entries; give one, or one for each of the %lld stacks "
                             "of downsampling_factor",
                             lists[i].name, (long long)values.count, (long long)z->stack_count);
        for (int64_t j = 0; j < z->stack_count; j++)
            memcpy((char *)&z->stacks[j] + lists[i].offset, &values.items[j % values.count],
                   sizeof(int64_t));
    }
    return TH_OK;
}

static ThStatus check_chunk(const Zipformer *z, const Stack *stack, int64_t chunk, ThError *error) {
    if (chunk == -1)
        return TH_OK;
    if (chunk == 0 || chunk % stack->downsampling != 0)
        return th_refuse(error,
                         "chunk_size has %lld, but each must be -1 or a positive multiple of "
                         "every downsampling_factor",
                         (long long)chunk);
    int64_t reach = stack->kernel / 2 * stack->downsampling;
    for (int64_t i = 0; i < z->left_context_frames.count; i++) {
        int64_t context = z->left_context_frames.items[i];
        if (context >= 0 && th_max_int(context / chunk, 1) * chunk < reach)
            return th_refuse(error,
                             "left_context_frames has %lld, but a convolution looks %lld frames "
                             "back; with chunks of %lld, give at least %lld",
                             (long long)context, (long long)reach, (long long)chunk,
                             (long long)th_ceil_div(reach, chunk) * chunk);
    }
    return TH_OK;
}

static ThStatus check_stack(const Zipformer *z, const Stack *stack, ThError *error) {
    if (stack->kernel % 2 == 0)
        return th_refuse(error, "cnn_module_kernel has %lld, but each must be odd",
                         (long long)stack->kernel);
    if (stack->unmasked_width > stack->width)
        return th_refuse(error,
                         "encoder_unmasked_dim has %lld for an encoder_dim of %lld; lower it",
                         (long long)stack->unmasked_width, (long long)stack->width);
    for (int64_t i = 0; z->causal && i < z->chunk_size.count; i++)
        TH_TRY(check_chunk(z, stack, z->chunk_size.items[i], error));
    return TH_OK;
}

static ThStatus check_options(const Zipformer *z, ThError *error) {
    if (z->pos_dim % 2 != 0)
        return th_refuse(error, "pos_dim is %lld, but must be even", (long long)z->pos_dim);
    if (z->causal && (!z->chunk_size.count || !z->left_context_frames.count))
        return th_refuse(error,
                         "chunk_size and left_context_frames each need an entry, such as -1");
    if (!z->use_ctc && !z->use_transducer)
        return th_refuse(error, "the model has no head; set use_ctc or use_transducer");
    if (z->use_transducer && z->context_size > 1 && z->decoder_dim % DECODER_GROUP != 0)
        return th_refuse(error, "decoder_dim is %lld, but must be a multiple of %d",
                         (long long)z->decoder_dim, DECODER_GROUP);
    if (z->lm_scale + z->am_scale > 1)
        return th_refuse(error, "lm_scale and am_scale add up to more than 1; lower one");
    if (z->use_cr_ctc && !z->use_ctc)
        return th_refuse(error, "use_cr_ctc needs a CTC head; set use_ctc too");
    for (int64_t i = 0; i < z->stack_count; i++)
        TH_TRY(check_stack(z, &z->stacks[i], error));
    return TH_OK;
}

static ThStatus follow_data(Zipformer *z, const ThHost *host, ThError *error) {
    ThShape features = th_fact_field(host, "features").shape;
    int64_t tokens = (int64_t)th_fact_number(host, "vocab_size", 0);
    if (z->feature_dim == TH_UNSET_INT)
        z->feature_dim = features.rank == 3 ? features.dims[2] : PUBLISHED_FEATURES;
    if (z->feature_dim < 7)
        return th_refuse(error, "the features have %lld bins, but the front end needs at least 7",
                         (long long)z->feature_dim);
    if (z->vocab_size == TH_UNSET_INT)
        z->vocab_size = tokens ? tokens : PUBLISHED_VOCABULARY;
    if (z->vocab_size < tokens)
        return th_refuse(error, "vocab_size is %lld, but the data has %lld tokens; leave it out",
                         (long long)z->vocab_size, (long long)tokens);
    z->batch_duration = th_fact_number(host, "max_duration", 600);
    z->has_many_shapes = host->fact(host, "max_duration") != NULL;
    return TH_OK;
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Zipformer *z = self;
    z->host = host;
    if (isnan(z->ctc_loss_scale))
        z->ctc_loss_scale = z->use_transducer ? 0.2 : 1;
    TH_TRY(follow_data(z, host, error));
    TH_TRY(read_stacks(z, error));
    return check_options(z, error);
}

static void inputs(const void *self, ThInputList *list) {
    const Zipformer *z = self;
    ThShape features = TH_SHAPE(1, 100, z->feature_dim);
    th_declare_input(
        list, (ThInput){.name = "features",
                        .dtype = TH_F32,
                        .example = features,
                        .help = "[batch, frames, mel bins], as the speech dataset gives it"});
    th_declare_input(list, (ThInput){.name = "feature_lens",
                                     .dtype = TH_I64,
                                     .example = TH_SHAPE(1),
                                     .help = "[batch], the frames before the padding"});
    th_declare_input(list, (ThInput){.name = "tokens",
                                     .dtype = TH_I64,
                                     .example = TH_SHAPE(1, 8),
                                     .help = "[batch, tokens], padded with 0"});
    th_declare_input(list, (ThInput){.name = "token_lens",
                                     .dtype = TH_I64,
                                     .example = TH_SHAPE(1),
                                     .help = "[batch], the tokens before the padding"});
    if (z->use_cr_ctc)
        th_declare_input(list, (ThInput){.name = "second_features",
                                         .dtype = TH_F32,
                                         .example = features,
                                         .help = "the features with other masks",
                                         .optional = true});
}

TH_MODEL_PLUGIN("zipformer", Zipformer, options,
                .summary = "icefall's Zipformer2 speech recogniser", .start = start,
                .forward = forward, .inputs = inputs, .import_weights = import_weights,
                .upstream_key = "model", .predict = predict, .preview = preview,
                .predict_options = TH_OPTION_TABLE(Decoding, decoding_options), .score = score,
                .score_names = {SCORES, score_names}, .report_name = "errors.tsv",
                .report_heading = ERRORS_HEADING)
