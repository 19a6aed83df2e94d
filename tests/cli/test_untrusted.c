/* Files from elsewhere run no code, load no library, open no address, and get nothing written
 * outside the output folder. */
#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/tensor_file.h"
#include "formats/zip_writer.h"
#include "support/runs.h"
#include "support/wav.h"

#define JOINED(...) pool_format(scratch_pool(), __VA_ARGS__)
#define CANARY TEST_OWN_PLUGIN_DIR "/canary.so"

static void link_to(const char *target, const char *path) {
    EXPECT_OK(folder_make(path_folder(path).text, &error));
    EXPECT_OK(file_remove(path, &error));
    assert_int_equal(symlink(path_absolute(NULL, target).text, path), 0);
}

/* ---- Addresses ---- */

typedef struct Listener {
    int descriptor;
    struct sockaddr_in address;
} Listener;

static Listener listen_on_loopback(void) {
    Listener listener = {socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                         {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    struct sockaddr *address = (struct sockaddr *)&listener.address;
    socklen_t size = sizeof listener.address;
    assert_int_equal(bind(listener.descriptor, address, size), 0);
    assert_int_equal(getsockname(listener.descriptor, address, &size), 0);
    assert_int_equal(listen(listener.descriptor, 8), 0);
    return listener;
}

static bool was_called(const Listener *listener) {
    int caller = accept(listener->descriptor, NULL, NULL);
    return caller >= 0 && close(caller) == 0;
}

/* A caller is hung up on, so that the command ends either way. */
static void fails_without_calling(const Listener *listener, const char *command) {
    Process process = trainhost_start("%s", command);
    bool has_called = false;
    for (siginfo_t ended = {0}; !ended.si_pid; usleep(1000)) {
        assert_int_equal(waitid(P_PID, (id_t)process.id, &ended, WEXITED | WNOHANG | WNOWAIT), 0);
        has_called |= was_called(listener);
    }
    Outcome outcome = process_wait(process);
    if (has_called || outcome.status != 2)
        fail_because("trainhost %s\n%s, with status %d:\n%s", command,
                     has_called ? "called the address" : "ended", outcome.status, outcome.err);
}

static void neither_reader_calls(const Listener *listener, const char *video, const char *sound) {
    fails_without_calling(listener, JOINED("inspect --plugin video '%s'", video));
    fails_without_calling(listener, JOINED("inspect --plugin speech '%s'", sound));
}

static void playlists_are_not_followed(void **state) {
    require_plugin("video");
    require_plugin("speech");
    Listener listener = listen_on_loopback();
    const char *url = JOINED("http://127.0.0.1:%d/a.ts", ntohs(listener.address.sin_port));
    const char *const playlists[] = {
        JOINED("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n%s\n#EXT-X-ENDLIST\n", url),
        JOINED("ffconcat version 1.0\nfile %s\n", url),
        JOINED("<MPD profiles=\"urn:mpeg:dash:profile:isoff-on-demand:2011\"><Period>"
               "<AdaptationSet mimeType=\"video/mp4\"><Representation id=\"1\"><BaseURL>%s"
               "</BaseURL></Representation></AdaptationSet></Period></MPD>",
               url),
        "ffconcat version 1.0\nfile private.y4m\n", "ffconcat version 1.0\nfile private.wav\n"};
    write_text("private.y4m", JOINED("YUV4MPEG2 W2 H2 F1:1 Ip C444\nFRAME\n%12s", ""));
    write_wav("private.wav", (const int16_t[1600]){0}, 1600, 16000);
    trainhost_ok("inspect --plugin video private.y4m");
    trainhost_ok("inspect --plugin speech private.wav");
    for (int64_t i = 0; i < TH_COUNT(playlists); i++) {
        write_text("a.mp4", playlists[i]);
        write_text("a.wav", playlists[i]);
        neither_reader_calls(&listener, "a.mp4", "a.wav");
    }
    close(listener.descriptor);
}

static void a_path_is_never_an_address(void **state) {
    require_plugin("video");
    require_plugin("speech");
    Listener listener = listen_on_loopback();
    const char *url = JOINED("http://127.0.0.1:%d/a", ntohs(listener.address.sin_port));
    const char *video = JOINED("%s.mp4", url), *sound = JOINED("%s.wav", url);
    write_text(video, "a file, in the folder \"http:\"");
    write_text(sound, "likewise");
    neither_reader_calls(&listener, video, sound);
    write_text("video.jsonl", JOINED("{\"video\": \"%s\"}", video));
    write_text("sound.jsonl", JOINED("{\"audio\": \"%s\", \"text\": \"a\"}", sound));
    fails_without_calling(&listener,
                          "data --plugin video --set dataset.path=video.jsonl --output a");
    fails_without_calling(&listener,
                          "data --plugin speech --set dataset.path=sound.jsonl --output a");

    int caller = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); /* a call would have been seen */
    assert_int_equal(connect(caller, (struct sockaddr *)&listener.address, sizeof listener.address),
                     0);
    assert_true(was_called(&listener));
    close(caller);
    close(listener.descriptor);
}

/* ---- Code. test_speech_lists has the commands of Kaldi and Lhotse ---- */

static void a_pickle_calls_nothing(void **state) {
    const char pickle[] = "}U\5modelcos\nsystem\nU\11touch ran\x85Rs.";
    ZipWriter zip;
    EXPECT_OK(zip_writer_open(&zip, "in.pt", &error));
    EXPECT_OK(zip_writer_add(&zip, "a/data.pkl", pickle, sizeof pickle - 1, &error));
    EXPECT_OK(zip_writer_finish(&zip, TH_OK, &error));
    trainhost_refuses("os.system", "weights convert in.pt out.safetensors");
    assert_false(path_exists("ran"));
}

static void write_weights_of(const char *plugin) {
    json_t *metadata =
        json_pack("{s:s}", "trainhost.model", JOINED("{\"plugin\": \"%s\"}", plugin));
    TensorToWrite tensor = {"w", {(float[]){1}, TH_F32, TH_SHAPE(1)}};
    EXPECT_OK(tensor_file_write("in.safetensors", &(TensorSource){&tensor, 1, .metadata = metadata},
                                &error));
    json_decref(metadata);
}

static void weights_choose_no_library(void **state) {
    const char *const names[] = {"canary", "canary.so", "./canary.so", relocated(CANARY).text,
                                 "../../tests/plugins/canary"};
    write_text("not-loaded", "");
    link_to(relocated(CANARY).text, "canary.so");
    for (int64_t i = 0; i < TH_COUNT(names); i++) {
        write_weights_of(names[i]);
        trainhost_refuses("load it with --plugin", "weights export in.safetensors hf --format hf");
        assert_contains(
            trainhost_ok("weights export in.safetensors out.pt --format upstream --overwrite").err,
            "exported as a plain state dict");
    }
    assert_true(path_exists("not-loaded"));
}

static void a_model_folder_chooses_no_library(void **state) {
    train_line("");
    write_text("not-loaded", "");
    link_to(relocated(CANARY).text, "run/line.so");
    write_text("run/config.json",
               "{\"plugin\": \"canary\", \"device\": \"canary\", "
               "\"loggers\": [{\"plugin\": \"canary\"}], \"output\": \"other\"}");
    trainhost_ok("--config run.json --set model.pretrained=run --output tuned");
    assert_true(path_exists("not-loaded") && !path_exists("other"));
}

static void a_run_chooses_no_library(void **state) {
    train_line("--plugin canary");
    write_text("not-loaded", "");
    trainhost_refuses("history.bin: it names the plugin \"canary\"", "sync run");
    trainhost_ok("report run");
    trainhost_ok("--config run.json --set train.steps=5 --resume run --output branch");
    assert_true(path_exists("not-loaded"));
    trainhost_ok("sync run --to canary");
    assert_false(path_exists("not-loaded"));
}

/* ---- Links and pipes in a folder from elsewhere ---- */

#define GO_ON "--config run.json --plugin jsonl --set train.steps=5"

static void nothing_is_written_through_a_link(void **state) {
    const struct {
        const char *name;
        int status;
    } links[] = {{"config.json", 0},       {"config.json.partial", 0}, {"metrics.csv.partial", 0},
                 {"metrics.jsonl", 0},     {"report.html.partial", 0}, {"history.bin", 0},
                 {"model.safetensors", 0}, {"log/rank-0.log", 2},      {".lock", 2}};
    for (int64_t i = 0; i < TH_COUNT(links); i++) {
        EXPECT_OK(file_remove("run", &error));
        train_line("--plugin jsonl");
        const char *path = JOINED("run/%s", links[i].name);
        if (!path_exists(path))
            write_text(path, "private");
        assert_int_equal(process_wait(program_start("cp %s copy", path)).status, 0);
        assert_int_equal(rename(path, "outside"), 0);
        link_to("outside", path);
        Outcome outcome = trainhost(GO_ON);
        if (outcome.status != links[i].status || !files_equal("outside", "copy"))
            fail_because("%s, with status %d:\n%s", path, outcome.status, outcome.err);
    }
}

static void a_linked_checkpoint_is_not_thinned(void **state) {
    const char *keeps_one = BOTH_AVERAGES " --set checkpoint.keep=1";
    train_line(keeps_one);
    write_text("outside/notes.txt", "");
    link_to("outside", "run/checkpoint-1");
    trainhost_ok(GO_ON " %s", keeps_one);
    assert_false(path_exists("run/checkpoint-1"));
    assert_true(path_exists("outside/notes.txt"));
}

static void pipes_and_devices_are_not_waited_for(void **state) {
    const char *const commands[][2] = {{"in/config.json", "--plugin mlp --set model.pretrained=in"},
                                       {"in/manifest.json", "weights list in"},
                                       {"in/model.safetensors", "weights list in"}};
    for (int64_t i = 0; i < TH_COUNT(commands); i++) {
        link_to("/dev/zero", commands[i][0]);
        trainhost_refuses("not a regular file", "%s", commands[i][1]);
        assert_int_equal(unlink(commands[i][0]) || mkfifo(commands[i][0], 0600), 0);
        trainhost_refuses("not a regular file", "%s", commands[i][1]);
        assert_int_equal(unlink(commands[i][0]), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(playlists_are_not_followed),
        SCRATCH_TEST(a_path_is_never_an_address),
        SCRATCH_TEST(a_pickle_calls_nothing),
        SCRATCH_TEST(weights_choose_no_library),
        SCRATCH_TEST(a_model_folder_chooses_no_library),
        SCRATCH_TEST(a_run_chooses_no_library),
        SCRATCH_TEST(nothing_is_written_through_a_link),
        SCRATCH_TEST(a_linked_checkpoint_is_not_thinned),
        SCRATCH_TEST(pipes_and_devices_are_not_waited_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
