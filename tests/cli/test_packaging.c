/* An installation that was moved, as users and the authors of plugins meet it. */
#include "support/runs.h"

#define FIXTURES TEST_SOURCE_DIR "/tests/plugins"

/* What is installed from a sanitized build cannot load a plugin that is not. */
static void install_and_move(void) {
    skip_if_sanitized();
    shell("cmake --install '" TEST_BUILD_DIR "' --prefix first && mv first 'there now'");
}

#define ON_PATH "unset TRAINHOST_PLUGIN_PATH; PATH=\"$PWD/there now/bin:$PATH\"\n"

static void plugins_build_against_it_with_cmake_and_pkg_config(void **state) {
    install_and_move();
    write_text("run.json", LINE_CONFIG);
    write_text("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(line C)\n"
                                 "find_package(Trainhost 1.0 REQUIRED)\n"
                                 "trainhost_add_plugin(line SOURCES \"" FIXTURES "/line.c\")\n");
    shell(ON_PATH "cmake -B made && cmake --build made\n"
                  "export PKG_CONFIG_PATH=\"$PWD/there now/lib/pkgconfig\"\n"
                  "eval cc -shared -fPIC '" FIXTURES "/numbers.c' -o numbers.so "
                  "$(pkg-config --cflags --libs trainhost)\n"
                  "trainhost --plugin made/line.so --plugin numbers.so --config run.json");
    assert_contains(read_text("made/CMakeCache.txt"), "there now/lib/cmake/Trainhost");
    assert_int_equal(line_count(read_text("run/metrics.csv")), 5);
}

static void it_runs_its_examples_with_its_own_plugins(void **state) {
    install_and_move();
    assert_contains(shell(ON_PATH "trainhost plugins adamw"), "there now/lib/trainhost/adamw.so");
    shell(ON_PATH "trainhost --config 'there now/share/trainhost/examples/mlp.json' --output run "
                  "--set train.steps=2");
    assert_true(path_exists("run/model.safetensors"));
    assert_contains(read_text("there now/share/trainhost/run.schema.json"), "\"warmup_steps\"");
    assert_contains(read_text("there now/share/man/man1/trainhost.1"), "weights export");
}

static void bash_completes_commands_flags_and_keys(void **state) {
    install_and_move();
    write_text("run.json", "{\"model\": {\"plugin\": \"mlp\"}}");
    const char *cases[][2] = {
        {"wei", "weights"},
        {"weights ''", "list convert export average"},
        {"--conf", "--config"},
        {"plan --j", "--json"},
        {"plugins run", "running_mean"},
        {"--set train.prec", "train.precision="},
        {"--set optimizer.bet", "optimizer.betas="},
        {"plan --config run.json --set model.wi", "model.width="},
        {"plan --config missing.json --set model.", "model.plugin="},
        {"plan --config ''", ""},
        {"nonsense --", ""},
    };
    for (int64_t i = 0; i < TH_COUNT(cases); i++)
        assert_string_equal(
            shell(path_format(ON_PATH
                              ". 'there now/share/bash-completion/completions/trainhost'\n"
                              "COMP_WORDS=(trainhost %s); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))\n"
                              "_trainhost trainhost || true; printf %%s \"${COMPREPLY[*]}\"",
                              cases[i][0])
                      .text),
            cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(plugins_build_against_it_with_cmake_and_pkg_config),
        SCRATCH_TEST(it_runs_its_examples_with_its_own_plugins),
        SCRATCH_TEST(bash_completes_commands_flags_and_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
