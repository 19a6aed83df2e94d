/* The table of docs/limits.md, row by row. The large files are holes, and take no room. */
#include <archive.h>
#include <archive_entry.h>
#include <trainhost/random.h>
#include <unistd.h>

#include "formats/zip_writer.h"
#include "support/runs.h"
#include "support/wav.h"

#define MIB ((int64_t)1 << 20)
#define GIB ((int64_t)1 << 30)
#define BYTES(literal) literal, (int64_t)sizeof(literal) - 1

static void write_hole(const char *path, const char *start, int64_t size) {
    write_text(path, start);
    assert_int_equal(truncate(path, size), 0);
}

static char *repeated(const char *part, int64_t count) {
    size_t length = strlen(part);
    char *text = POOL_NEW(scratch_pool(), char, (int64_t)length *count + 1);
    for (int64_t i = 0; i < count; i++)
        memcpy(text + (size_t)i * length, part, length + 1);
    return text;
}

static char *letters(int64_t count) {
    return memset(POOL_NEW(scratch_pool(), char, count + 1), 'a', (size_t)count);
}

#define JOINED(...) pool_format(scratch_pool(), __VA_ARGS__)

/* ---- JSON ---- */

static void write_nested(int64_t levels) {
    write_text("run.json",
               JOINED("{\"seed\": %s%s}", repeated("[", levels - 1), repeated("]", levels - 1)));
}

static void of_configs(void **state) {
    write_hole("run.json", "{", 64 * MIB + 1);
    trainhost_refuses("run.json is larger than the limit of 64 MiB", "--config run.json");
    write_nested(2048);
    trainhost_refuses("seed: expected", "--config run.json");
    write_nested(2049);
    trainhost_refuses("deeper than the limit of 2048 levels", "--config run.json");
}

static void of_checkpoints(void **state) {
    write_hole("checkpoint-1/manifest.json", "{", GIB + 1);
    trainhost_refuses("larger than the limit of 1 GiB", "weights list checkpoint-1");
}

static void of_tokenizers(void **state) {
    require_plugin("t5");
    const char *const files[][2] = {
        {"t5", "spiece.model"}, {"t5", "tokenizer.json"}, {"clip", "vocab.json"}};
    for (int64_t i = 0; i < TH_COUNT(files); i++) {
        write_hole(JOINED("own/%s", files[i][1]), "{", 256 * MIB + 1);
        trainhost_refuses("larger than the limit of 256 MiB",
                          "plan --plugin %s --set model.tokenizer=own", files[i][0]);
        EXPECT_OK(file_remove("own", &error));
    }
}

/* ---- Tensor files ---- */

static void write_safetensors(const char *name, int64_t rank) {
    const char *header =
        JOINED("{\"%s\": {\"dtype\": \"U8\", \"shape\": [1%s], \"data_offsets\": [0, 1]}}", name,
               repeated(",1", rank - 1));
    char *file = JOINED("12345678%s?", header);
    int64_t length = (int64_t)strlen(header);
    write_bytes("in", memcpy(file, &length, 8), 8 + length + 1);
}

static void write_npy(int64_t rank, int32_t header_bytes) {
    const char *header =
        JOINED("{'descr': '|u1', 'fortran_order': False, 'shape': (%s)}", repeated("1,", rank));
    char *file = JOINED("\x93NUMPY\2.1234%-*s?", header_bytes - 12, header);
    file[7] = '\0';
    memcpy(file + 8, &(int32_t){header_bytes - 12}, 4);
    write_bytes("in", file, header_bytes + 1);
}

/* "~" stands for a zero. */
static void write_pickle(char *pickle) {
    ZipWriter zip;
    int64_t size = (int64_t)strlen(pickle);
    for (char *c = pickle; (c = strchr(c, '~')); c++)
        *c = '\0';
    EXPECT_OK(zip_writer_open(&zip, "in", &error));
    EXPECT_OK(zip_writer_add(&zip, "a/data.pkl", pickle, size, &error));
    EXPECT_OK(zip_writer_add(&zip, "a/data/0", BYTES("12345678"), &error));
    EXPECT_OK(zip_writer_finish(&zip, TH_OK, &error));
}

static void write_view(const char *sizes, const char *strides) {
    write_pickle(JOINED("ctorch._utils\n_rebuild_tensor_v2\n((U\7storagectorch\nFloatStorage\n"
                        "U\0010U\3cpuK\2tQK\1(%st(%sttR.",
                        sizes, strides));
}

static void is_read(void) {
    trainhost_ok("weights convert in out.safetensors --all --overwrite");
}

static void is_refused(const char *cause) {
    trainhost_refuses(cause, "weights convert in refused.safetensors");
}

static void of_axes(void **state) {
    write_safetensors("w", 8);
    is_read();
    write_safetensors("w", 9);
    is_refused("too many axes (the limit is 8)");
    write_npy(8, 128);
    is_read();
    write_npy(9, 128);
    is_refused("too many axes (the limit is 8)");
    write_view(repeated("K\1", 8), repeated("K\1", 8));
    is_read();
    write_view(repeated("K\1", 9), repeated("K\1", 9));
    is_refused("too many axes (the limit is 8)");
}

static void of_headers(void **state) {
    write_safetensors(letters(1024), 1);
    is_read();
    write_safetensors(letters(1025), 1);
    is_refused("name longer than the limit of 1024 bytes");
    write_bytes("in", BYTES("\x01\xe1\xf5\x05\0\0\0\0{"));
    assert_int_equal(truncate("in", GIB), 0);
    is_refused("header larger than the limit of 100 MB");
    write_npy(1, 16384);
    is_read();
    write_npy(1, 16385);
    is_refused("header is larger than the limit of 16384 bytes");
}

static void of_pickles(void **state) {
    write_pickle(JOINED("N%s.", repeated("\x85", 64)));
    is_refused("holds no tensors");
    write_pickle(JOINED("N%s.", repeated("\x85", 65)));
    is_refused("deeper than the limit of 64");
    write_pickle(JOINED("N%s.", repeated("2\x86", 60)));
    is_refused("unfolds past the limit of 512 MiB");
    write_view(repeated("M\xff\xff", 2), repeated("K~", 2));
    is_refused("expanded past the limit of 1073741824 elements");
}

static void of_a_pickles_length(void **state) {
    skip_if_sanitized();
    write_pickle(JOINED("N%s.", repeated("q\1", 20000000)));
    is_refused("more than the limit of 20000000 parts");
}

/* ---- Archives ---- */

static void write_packed(const char *path, const char *member, const char *text) {
    struct archive *archive = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    if (member) {
        archive_write_set_format_zip(archive);
    } else {
        archive_write_set_format_raw(archive);
        archive_write_add_filter_gzip(archive);
    }
    archive_write_set_bytes_in_last_block(archive, 1);
    archive_entry_set_pathname(entry, member ? member : "list");
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, (int64_t)strlen(text));
    assert_int_equal(archive_write_open_filename(archive, path), ARCHIVE_OK);
    assert_int_equal(archive_write_header(archive, entry), ARCHIVE_OK);
    assert_int_equal(archive_write_data(archive, text, strlen(text)), strlen(text));
    archive_entry_free(entry);
    assert_int_equal(archive_write_free(archive), ARCHIVE_OK);
}

/* In the zip's directory and in the member's own header. */
static void claim_unpacked_size(const char *path, uint32_t size) {
    char *zip;
    int64_t bytes;
    EXPECT_OK(file_read_text(path, 4 * MIB, &zip, &bytes, &error));
    memcpy(zip + 22, &size, 4);
    memcpy((char *)memmem(zip, (size_t)bytes, "PK\1\2", 4) + 24, &size, 4);
    write_bytes(path, zip, bytes);
    memory_free(zip);
}

static void of_zips(void **state) {
    write_packed("in", "w.npy", "x");
    claim_unpacked_size("in", MIB);
    is_refused("expands past the limit of 1100 times its size");
    char *noise = letters(2 * MIB);
    for (int64_t i = 0; i < 2 * MIB; i++)
        noise[i] = (char)(1 + th_random_below(1, i, 255));
    write_packed("in", "a/data.pkl", noise);
    claim_unpacked_size("in", GIB + 1);
    is_refused("data.pkl is larger than the limit of 1073741824 bytes");
}

static void of_packed_lists(void **state) {
    require_plugin("speech");
    write_packed("cuts.jsonl.gz", NULL, repeated(JOINED("%4095s\n", ""), 8193));
    trainhost_refuses("unpacks past the limit of 500 times its size",
                      "inspect cuts.jsonl.gz --plugin speech");
    write_packed("cuts.jsonl.gz", NULL, letters(16 * MIB + 1));
    trainhost_refuses("line 1: it is longer than the limit of 16 MiB",
                      "inspect cuts.jsonl.gz --plugin speech");
    assert_int_equal(truncate("cuts.jsonl.gz", 4 * GIB + 1), 0);
    trainhost_refuses("larger than the limit of 4 GiB", "inspect cuts.jsonl.gz --plugin speech");
}

/* ---- Data ---- */

static void of_lists(void **state) {
    const char *const datasets[] = {"video", "speech", "latents"};
    write_text("line.jsonl", JOINED("\n%s", letters(16 * MIB + 1)));
    write_hole("large.jsonl", "{", 4 * GIB + 1);
    for (int64_t i = 0; i < TH_COUNT(datasets); i++) {
        require_plugin(datasets[i]);
        trainhost_refuses("line 2: it is longer than the limit of 16 MiB",
                          "data --check --plugin %s --set dataset.path=line.jsonl", datasets[i]);
        trainhost_refuses("large.jsonl is larger than the limit of 4 GiB",
                          "data --check --plugin %s --set dataset.path=large.jsonl", datasets[i]);
    }
}

static void of_frames(void **state) {
    require_plugin("video");
    write_text("wide.y4m", "YUV4MPEG2 W8194 H8192 F1:1 Ip C420\nFRAME\n");
    trainhost_refuses("8194x8192 exceed the limit of 8192x8192 pixels", "inspect wide.y4m");
    write_bytes("wide.png", BYTES("GIF89a\x01\x40\x00\x20\x80\0\0\0\0\0\xff\xff\xff"
                                  ",\0\0\0\0\1\0\1\0\0\2\2\x44\1\0;"));
    trainhost_refuses("limit of 16384x8192 pixels", "inspect wide.png");
    write_hole("large.png", "\x89PNG", GIB + 1);
    trainhost_refuses("larger than the limit of 1 GiB", "inspect large.png");
}

static void of_sound(void **state) {
    static const int16_t silence[8000];
    require_plugin("speech");
    write_wav("a.wav", silence, TH_COUNT(silence), 768000);
    trainhost_ok("inspect a.wav");
    write_wav("a.wav", silence, TH_COUNT(silence), 768001);
    trainhost_refuses("outside the limits of 64 channels", "inspect a.wav");
}

static void of_recordings(void **state) {
    require_plugin("eeg");
    write_text("long.csv", JOINED("time,Cz\n0,%s\n", repeated("1", MIB)));
    trainhost_refuses("line 2 is longer than the limit", "inspect long.csv --plugin eeg");
    write_text("wide.edf", JOINED("%-168s01.01.2000.00.00%-52d%-8d%-8d%-4d%s", "0", 256 * 4098, 1,
                                  1, 4097, repeated(" ", 256L * 4097)));
    trainhost_refuses("more than the limit of 4096", "inspect wide.edf");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(of_configs),          SCRATCH_TEST(of_checkpoints),
        SCRATCH_TEST(of_tokenizers),       SCRATCH_TEST(of_axes),
        SCRATCH_TEST(of_headers),          SCRATCH_TEST(of_pickles),
        SCRATCH_TEST(of_a_pickles_length), SCRATCH_TEST(of_zips),
        SCRATCH_TEST(of_packed_lists),     SCRATCH_TEST(of_lists),
        SCRATCH_TEST(of_frames),           SCRATCH_TEST(of_sound),
        SCRATCH_TEST(of_recordings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
