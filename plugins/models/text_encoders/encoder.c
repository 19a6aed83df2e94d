#include "encoder.h"

void encoder_expect_ids(ThInputList *list, int64_t length) {
    th_declare_input(list, (ThInput){.name = "input_ids",
                                     .dtype = TH_I64,
                                     .example = TH_SHAPE(1, length),
                                     .help = "the tokenizer's ids, [prompts, tokens]"});
}

bool encoder_check_ids(ThScope s, ThTensor ids, ThTensor mask) {
    ThShape shape = th_shape(ids), of_mask = th_present(mask) ? th_shape(mask) : shape;
    th_require(s,
               shape.rank == 2 && th_shape_count(&shape) > 0 &&
                   (th_dtype(ids) == TH_I64 || th_dtype(ids) == TH_I32),
               "\"input_ids\" must be int64 [prompts, tokens], but is %s %s",
               th_dtype_name(th_dtype(ids)), th_shape_text(&shape).text);
    return th_require(s, th_shape_equal(&shape, &of_mask),
                      "\"attention_mask\" must be %s like \"input_ids\", but is %s",
                      th_shape_text(&shape).text, th_shape_text(&of_mask).text);
}

ThTensor encoder_padding_bias(ThScope s, ThTensor mask) {
    return th_mask_padding(s, th_cast(mask, TH_BOOL)).bias;
}

/* ---- Predicting ---- */

typedef struct Tokens {
    ThTensor ids, mask;
} Tokens;

/* `text` is NULL for the prompts of the command line. */
static Span prompt_at(const ThSession *session, const ThArray *text, int64_t index) {
    if (!text)
        return span_of(session->arguments[index]);
    const char *row = th_array_row(text, index).data;
    return (Span){row, row + strnlen(row, (size_t)text->shape.dims[1])};
}

static ThStatus tokenize(const Encoder *encoder, const ThSession *session, const ThArray *text,
                         ThScope s, Tokens *tokens, ThError *error) {
    if (text && (text->dtype != TH_U8 || text->shape.rank != 2 || !text->shape.dims[0]))
        return th_refuse(error, "\"text\" must be uint8 [prompts, bytes], but is %s %s",
                         th_dtype_name(text->dtype), th_shape_text(&text->shape).text);
    if (!encoder->tokenizer->pieces)
        return th_refuse(error, "text needs a tokenizer: set model.tokenizer to the folder with %s",
                         encoder->tokenizer->speller->own_file);
    int64_t count = text ? text->shape.dims[0] : session->argument_count;
    int64_t length = encoder->max_length;
    int64_t *ids = TH_SCRATCH(s, int64_t, count * length);
    int64_t *mask = TH_SCRATCH(s, int64_t, count * length);
    if (!ids || !mask)
        return th_out_of_memory(error);
    for (int64_t i = 0, used; i < count; i++) {
        ThStatus status = tokenizer_encode(encoder->tokenizer, prompt_at(session, text, i),
                                           ids + i * length, length, &used, error);
        if (status != TH_OK)
            return th_within(th_name("prompt %lld", (long long)i + 1).text, status, error);
        for (int64_t j = 0; j < used; j++)
            mask[i * length + j] = 1;
    }
    ThShape shape = TH_SHAPE(count, length);
    tokens->ids = th_constant(s, TH_I64, shape, ids);
    tokens->mask = encoder->masks_padding ? th_constant(s, TH_I64, shape, mask) : TH_NONE;
    return TH_OK;
}

static ThStatus read_tokens(const Encoder *encoder, ThSession *session, ThScope s, Tokens *tokens,
                            ThError *error) {
    if (!session->has_batch)
        return session->argument_count
                   ? tokenize(encoder, session, NULL, s, tokens, error)
                   : th_refuse(error, "give the prompts on the command line, or with --batch");
    if (session->argument_count)
        return th_refuse(error, "give the prompts on the command line or with --batch, not both");
    const ThArray *text = th_batch_field(session, "text");
    if (!text == !th_batch_field(session, "input_ids"))
        return th_refuse(error, "the batch must have either \"text\" or \"input_ids\"");
    if (text)
        return tokenize(encoder, session, text, s, tokens, error);
    tokens->ids = th_input(s, "input_ids");
    tokens->mask = th_optional_input(s, "attention_mask");
    return TH_OK;
}

/* Not every back end checks an index. */
static void check_values(const Encoder *encoder, ThScope s, Tokens tokens) {
    int64_t prompts = th_dim(tokens.ids, 0), length = th_dim(tokens.ids, 1);
    for (int64_t i = 0; i < prompts && !th_failed(s); i++) {
        bool has_token = !th_present(tokens.mask);
        for (int64_t at = i * length; at < (i + 1) * length; at++) {
            double id = th_value(tokens.ids, at);
            th_require(s, id >= 0 && id < (double)encoder->vocab_size,
                       "prompt %lld has the id %.0f, but vocab_size is %lld; use this model's own "
                       "tokenizer",
                       (long long)i + 1, id, (long long)encoder->vocab_size);
            has_token |= th_value(tokens.mask, at) != 0;
        }
        th_require(s, has_token, "\"attention_mask\" hides all of prompt %lld", (long long)i + 1);
    }
}

/* T5 is known to overflow in fp16. */
static ThStatus check_finite(ThSession *session, const char *name, ThError *error) {
    ThArray array;
    TH_TRY(th_fetch(session, name, &array, error));
    int64_t count = array.dtype == TH_F32 ? th_shape_count(&array.shape) : 0;
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(((const float *)array.data)[i]))
            return th_fail(error,
                           "%s is not finite: if train.precision is fp16, use bf16; otherwise the "
                           "weights are damaged",
                           name);
    return TH_OK;
}

ThStatus encoder_predict(const Encoder *encoder, ThSession *session, ThError *error) {
    ThScope s = th_begin(session);
    Tokens tokens;
    TH_TRY(read_tokens(encoder, session, s, &tokens, error));
    if (encoder_check_ids(s, tokens.ids, tokens.mask))
        check_values(encoder, s, tokens);
    encoder->encode(encoder->model, s, tokens.ids, tokens.mask);
    th_output(s, "input_ids", th_cast(tokens.ids, TH_I64));
    TH_TRY(th_run(session, error));
    TH_TRY(th_keep(session, "input_ids", error));
    for (const char *const *name = encoder->outputs; *name; name++) {
        TH_TRY(check_finite(session, *name, error));
        TH_TRY(th_keep(session, *name, error));
    }
    return TH_OK;
}
