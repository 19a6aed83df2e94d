/* The tokenizers of CLIP and T5, without their models. */
#include "fuzz/fuzz.h"
#include "models/text_encoders/clip/byte_pairs.h"
#include "models/text_encoders/t5/unigram.h"
#include "plugins/host.h"
#include "support/files.h"

enum { LENGTH = 48 };

static ThStatus encode(const Tokenizer *tokenizer, const char *folder, ThError *error) {
    char *prompt;
    int64_t size, ids[LENGTH], used = LENGTH;
    TH_TRY(
        file_read_text(path_format("%s/prompt.txt", folder).text, 1 << 20, &prompt, &size, error));
    ThStatus status =
        tokenizer_encode(tokenizer, (Span){prompt, prompt + size}, ids, LENGTH, &used, error);
    memory_free(prompt);
    return used >= 1 && used <= LENGTH ? status : th_fail(error, "%d ids are used", (int)used);
}

static ThStatus use_clip(const ThHost *host, const char *folder, ThError *error) {
    BytePairs pairs = {.fixes_text = !strcmp(folder, "clip")};
    ThStatus status = byte_pairs_open(&pairs, host, folder, error);
    if (status == TH_OK)
        status = encode(&pairs.tokenizer, folder, error);
    byte_pairs_close(&pairs);
    return status;
}

static ThStatus use_t5(const ThHost *host, const char *folder, ThError *error) {
    Unigram unigram = {0};
    ThStatus status = unigram_open(&unigram, host, folder, error);
    if (status == TH_OK)
        status = encode(&unigram.tokenizer, folder, error);
    unigram_close(&unigram);
    return status;
}

ThStatus read_tokenizer(const char *path, Content content, ThError *error) {
    Host host;
    ThStatus status = host_open(&host, NULL, error);
    if (status == TH_OK)
        status =
            (path[0] == 'c' ? use_clip : use_t5)(&host.services, path_folder(path).text, error);
    host_close(&host);
    return status;
}
