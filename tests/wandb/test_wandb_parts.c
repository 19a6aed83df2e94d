/* The parts of the wandb logger that make no request. */
#include "support/testing.h"
#include "wandb/account.h"
#include "wandb/netrc.h"
#include "wandb/python_json.h"
#include "wandb/row.h"

#define KEY "0123456789abcdef0123456789abcdef01234567"

static ThStatus find(Account *account, const char *address, ThError *error) {
    const char *names[] = {"WANDB_API_KEY", "WANDB_CONFIG_DIR", "NETRC"};
    for (int64_t i = 0; i < TH_COUNT(names); i++)
        unsetenv(names[i]);
    setenv("HOME", ".", 1);
    setenv("WANDB_BASE_URL", address, 1);
    return account_find(account, error);
}

static void the_address_has_a_default_and_a_saved_form(void **state) {
    Account account;
    write_text(".netrc", "\xEF\xBB\xBFmachine api.wandb.ai password " KEY "\n"
                         "machine api.lab.invalid:8080 password local-" KEY);
    EXPECT_OK(find(&account, "", &error));
    assert_string_equal(account.address, "https://api.wandb.ai");
    assert_string_equal(account.web_address, "https://wandb.ai");
    assert_string_equal(account.key, KEY);

    write_text(".config/wandb/settings",
               "[default]\r\nbase_url = http://api.lab.invalid:8080/\r\n");
    EXPECT_OK(find(&account, "", &error));
    assert_string_equal(account.address, "http://api.lab.invalid:8080");
    assert_string_equal(account.web_address, "http://app.lab.invalid:8080");
    assert_string_equal(account.key, "local-" KEY);
}

static void near_misses_of_the_hosted_address_are_refused(void **state) {
    const char *addresses[] = {"http://api.wandb.ai", "https://wandb.ai/me",
                               "https://app.wandb.ai"};
    for (int64_t i = 0; i < TH_COUNT(addresses); i++) {
        Account account;
        ThError error;
        assert_int_equal(find(&account, addresses[i], &error), TH_BAD_INPUT);
        assert_contains(error.message, "the hosted service's is https://api.wandb.ai");
    }
}

static void netrc_files_in_many_styles(void **state) {
    const char *cases[][2] = {
        {"machine h:1 login user password right", "right"},
        {"machine H:1\r\n\tpassword right\r\n\tlogin password\r\n", "right"},
        {"# machine h:1 password old\nmachine h:1 # note\n password \"ri\\\"g ht\"", "ri\"g ht"},
        {"machine h:1 password old\nmachine h:1 password right\nmachine h password other", "right"},
        {"machine a password #x\nmachine h:1 password right\ndefault password other", "right"},
        {"macdef m\nmachine h:1 password no\nput\n\nmachine h:1 password right", "right"},
        {"macdef m\r\nput\r\n\r\nmachine h:1 password right\r\nmacdef n", "right"},
        {"machine h password other\ndefault login a password other", "none"},
        {"machine h:1 password", "none"},
    };
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        char *text = strdup(cases[i][0]);
        const char *password = netrc_password(text, "h:1");
        assert_string_equal(password ? password : "none", cases[i][1]);
        free(text);
    }
}

static void numbers_that_are_not_finite_survive(void **state) {
    const char text[] =
        "{\"NaN\":[NaN,-Infinity,Infinity,-1],\"a\":\"NaN \\\" NaN \\\\\",\"b\":NaN}";
    json_t *value = python_load(text), *line = python_dump(value);
    assert_string_equal(json_string_value(line), text);
    assert_null(python_load("{\"a\": \"cut\\"));
    json_decref(line);
    json_decref(value);
}

static void a_histogram_has_at_most_512_bins(void **state) {
    double bins[1024];
    for (int64_t i = 0; i < TH_COUNT(bins); i++)
        bins[i] = (double)i;
    ThHistogram histogram = {.min = -1, .max = 1, .bin_count = TH_COUNT(bins), .bins = bins};
    const ThAttachment *attachment =
        &(ThAttachment){.kind = TH_HISTOGRAM, .name = "h", .histogram = &histogram};
    json_t *row = row_of(&(ThRecord){.step = 1, .attachments = &attachment, .attachment_count = 1});
    json_t *counts = json_object_get(json_object_get(row, "h"), "values");
    json_t *edges = json_object_get(json_object_get(row, "h"), "bins");
    assert_int_equal(json_array_size(counts), 512);
    assert_int_equal(json_array_size(edges), 513);
    assert_int_equal(json_integer_value(json_array_get(counts, 511)), 1022 + 1023);
    assert_near(json_real_value(json_array_get(edges, 384)), 0.5, 0);
    row_drop_histograms(row);
    assert_null(json_object_get(row, "h"));
    assert_non_null(json_object_get(row, "_step"));
    json_decref(row);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_address_has_a_default_and_a_saved_form),
        SCRATCH_TEST(near_misses_of_the_hosted_address_are_refused),
        cmocka_unit_test(netrc_files_in_many_styles),
        cmocka_unit_test(numbers_that_are_not_finite_survive),
        cmocka_unit_test(a_histogram_has_at_most_512_bins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
