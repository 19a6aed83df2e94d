#include "http.h"

#include <time.h>
#include <trainhost/heap.h>

enum {
    MOST_RETRIES = 20,
    MOST_STREAM_RETRIES = 7 * 24 * 60, /* a week, at the longest wait */
    MOST_RETRIES_OF_SYNC = 2,          /* while there is no sign of a server: a person is waiting */
    QUIET_RETRIES = 3,                 /* before the user is told */
    LONGEST_WAIT = 30,                 /* as a multiple of the first */
    LONG_TIMEOUT = 6,                  /* as a multiple of a query's */
    LONGEST_RATE_SECONDS = 10,
    LONGEST_REPLY = 64 << 20,
};

typedef struct Request {
    Purpose purpose;
    const char *url;
    struct curl_slist *headers;
    const void *data;
    int64_t bytes;
} Request;

typedef struct Reply {
    CURLcode code;
    long status;
    char *text;
    size_t length;
    char cause[CURL_ERROR_SIZE];
} Reply;

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static size_t receive(char *data, size_t size, size_t count, void *context) {
    Reply *reply = context;
    size_t bytes = size * count, length = reply->length + bytes;
    char *text = length <= LONGEST_REPLY ? realloc(reply->text, length + 1) : NULL;
    if (!text)
        return 0;
    memcpy(text + reply->length, data, bytes);
    text[length] = '\0';
    reply->text = text;
    reply->length = length;
    return bytes;
}

static int should_abort(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                        curl_off_t sent) {
    const Http *http = context;
    (void)to_get, (void)got, (void)to_send, (void)sent;
    return !http->run->pause(http->run, 0);
}

ThStatus http_open(Http *http, ThError *error) {
    TH_TRY(account_find(&http->account, error));
    CURL *curl = http->curl = curl_easy_init();
    if (!curl)
        return th_out_of_memory(error);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 1L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 2L);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "trainhost");
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, should_abort);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, http);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    /* The last that is set counts. */
    static const char *const bundles[] = {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"};
    for (int64_t i = 0; i < TH_COUNT(bundles); i++)
        if (variable(bundles[i]))
            curl_easy_setopt(curl, CURLOPT_CAINFO, variable(bundles[i]));
    if (variable("SSL_CERT_DIR"))
        curl_easy_setopt(curl, CURLOPT_CAPATH, variable("SSL_CERT_DIR"));
    return TH_OK;
}

void http_close(Http *http) {
    curl_easy_cleanup(http->curl);
}

static bool is_upload(Purpose purpose) {
    return purpose == TO_UPLOAD || purpose == TO_TRY_AN_UPLOAD;
}

/* Of the last reply; NaN if it has none. */
static double header_number(const Http *http, const char *name) {
    struct curl_header *header;
    if (curl_easy_header(http->curl, name, 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
        return NAN;
    return strtod(header->value, NULL);
}

/* Spreads the requests that the server still allows over the time until it allows more. */
static void heed_rate_limit(Http *http) {
    double left = header_number(http, "RateLimit-Remaining");
    double seconds = header_number(http, "RateLimit-Reset");
    if (left >= 0 && seconds > 0)
        http->quiet_until = seconds_now() + fmin(seconds / fmax(left, 1), LONGEST_RATE_SECONDS);
}

static void attempt(Http *http, const Request *request, Reply *reply) {
    CURL *curl = http->curl;
    bool is_put = is_upload(request->purpose);
    double patience = 1000 * http->settings->timeout_seconds;
    double limit = request->purpose == TO_STREAM ? LONG_TIMEOUT * patience : patience;
    free(reply->text);
    *reply = (Reply){0};
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, is_put ? "PUT" : NULL);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, request->headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->bytes);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reply->cause);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)ceil(patience));
    /* An upload may take any time, as long as it moves. */
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, is_put ? 0L : (long)ceil(limit));
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, is_put ? 1L : 0L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)ceil(LONG_TIMEOUT * patience / 1000));
    reply->code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    if (reply->code != CURLE_OK)
        return;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    http->has_answered = true;
    if (!is_put)
        heed_rate_limit(http);
}

static bool is_certificate_error(CURLcode code) {
    return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
}

static bool is_transient(Purpose purpose, const Reply *reply) {
    static const long lasting[] = {400, 401, 403, 404, 409, 410, 413, 422, 501};
    if (reply->code != CURLE_OK)
        return !is_certificate_error(reply->code) && reply->code != CURLE_URL_MALFORMAT &&
               reply->code != CURLE_UNSUPPORTED_PROTOCOL;
    if (is_upload(purpose))
        return reply->status == 429 || (reply->status >= 500 && reply->status != 501);
    for (int64_t i = 0; i < TH_COUNT(lasting); i++)
        if (reply->status == lasting[i])
            return reply->status == 409 && purpose == TO_UPSERT;
    return reply->status >= 400;
}

static int64_t most_retries(const Http *http, Purpose purpose) {
    if (purpose == TO_TRY_AN_UPLOAD)
        return 0;
    if (http->run->is_replay && !http->has_answered)
        return MOST_RETRIES_OF_SYNC;
    return purpose == TO_STREAM ? MOST_STREAM_RETRIES : MOST_RETRIES;
}

static double seconds_before_retry(const Http *http, int64_t retries) {
    curl_off_t asked = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RETRY_AFTER, &asked);
    double first = http->settings->retry_seconds;
    double wait = asked > 0 ? (double)asked : first * fmin(exp2((double)retries), LONGEST_WAIT);
    double chance = fmod(1e6 * seconds_now(), 1); /* keeps many runs from returning together */
    wait *= 1 + chance / 4;
    return asked > 0 ? wait : fmin(wait, first * LONGEST_WAIT);
}

/* The server's own account of a failure, in any of its three forms; NULL if it gives none. */
static const char *complaint_in(const json_t *body) {
    const json_t *item = json_array_get(json_object_get(body, "errors"), 0);
    if (!item)
        item = json_object_get(body, "error");
    const char *text =
        json_string_value(json_is_object(item) ? json_object_get(item, "message") : item);
    return text || !item || json_is_null(item) ? text : "an error";
}

/* Never shows an upload's address, which is a secret of its own. */
static ThStatus explain(const Http *http, const Request *request, const Reply *reply,
                        ThError *error) {
    const Account *account = &http->account;
    bool is_put = is_upload(request->purpose);
    const char *server = is_put ? "the file store" : account->address;
    const char *cause = reply->cause[0] ? reply->cause : curl_easy_strerror(reply->code);
    if (reply->code == CURLE_ABORTED_BY_CALLBACK)
        return th_fail(error, "%s did not answer in time", server);
    if (is_certificate_error(reply->code))
        return th_fail(error,
                       "cannot trust %s (%s); SSL_CERT_FILE can name its authority's certificate",
                       server, cause);
    if (reply->code != CURLE_OK && !http->has_answered)
        return th_fail(error, "cannot reach %s (%s); check %s and the network", server, cause,
                       account->address_source);
    if (reply->code != CURLE_OK)
        return th_fail(error, "cannot reach %s (%s)", server, cause);
    if (reply->status == 401 && !is_put)
        return http_key_refused(http, error);

    json_t *body = json_loadb(reply->text, reply->length, 0, NULL);
    char *complaint = complaint_in(body) ? strdup(complaint_in(body)) : NULL;
    json_decref(body);
    if (complaint) {
        account_censor(account, complaint);
        th_set_error(error, "%s answered \"%.300s\" (HTTP %ld)", server, complaint, reply->status);
    } else if (request->purpose == TO_QUERY && reply->status < 500 && reply->status != 429) {
        th_set_error(error, "%s does not answer like a W&B server (HTTP %ld); check %s", server,
                     reply->status, account->address_source);
    } else {
        th_set_error(error, "%s answered HTTP %ld", server, reply->status);
    }
    free(complaint);
    return TH_FAILED;
}

ThStatus http_key_refused(const Http *http, ThError *error) {
    return th_refuse(error, "%s does not accept the key in %s; copy a valid one from %s/authorize",
                     http->account.address, http->account.key_source, http->account.web_address);
}

static ThStatus perform(Http *http, const Request *request, Reply *reply, ThError *error) {
    const ThRunInfo *run = http->run;
    if (!is_upload(request->purpose) && http->quiet_until > seconds_now())
        run->pause(run, fmax(http->quiet_until - seconds_now(), 0));
    for (int64_t retries = 0;; retries++) {
        attempt(http, request, reply);
        if (reply->code == CURLE_OK && reply->status / 100 == 2)
            return TH_OK;
        ThStatus status = explain(http, request, reply, error);
        if (!is_transient(request->purpose, reply) ||
            retries >= most_retries(http, request->purpose))
            return status;
        /* A server that has never answered may well be a typing mistake. */
        if (retries >= QUIET_RETRIES || (!http->has_answered && !run->is_replay))
            run->explain_delay(run, error->message);
        if (!run->pause(run, seconds_before_retry(http, retries)))
            return status;
    }
}

/* Takes the line, which may be NULL for lack of memory. */
static bool add_header(Request *request, char *line) {
    struct curl_slist *longer = line ? curl_slist_append(request->headers, line) : NULL;
    free(line);
    if (longer)
        request->headers = longer;
    return longer != NULL;
}

ThStatus http_post(Http *http, Purpose purpose, const char *path, const json_t *body,
                   json_t **reply, ThError *error) {
    char *url = th_text_format("%s%s", http->account.address, path);
    char *text = json_dumps(body, JSON_COMPACT);
    Request request = {purpose, url, NULL, text, text ? (int64_t)strlen(text) : 0};
    Reply received = {0};
    bool is_ready =
        url && text && add_header(&request, strdup("Expect:")) &&
        add_header(&request, strdup("Content-Type: application/json")) &&
        add_header(&request, th_text_format("Authorization: Basic %s", http->account.credentials));
    ThStatus status =
        is_ready ? perform(http, &request, &received, error) : th_out_of_memory(error);
    *reply = status == TH_OK ? json_loadb(received.text, received.length, 0, NULL) : NULL;
    if (status == TH_OK &&
        (complaint_in(*reply) || (purpose != TO_STREAM && !json_object_get(*reply, "data"))))
        status = explain(http, &request, &received, error);
    curl_slist_free_all(request.headers);
    free(received.text);
    free(text);
    free(url);
    return status;
}

ThStatus http_put(Http *http, Purpose purpose, const char *url, const json_t *headers,
                  const void *data, int64_t bytes, ThError *error) {
    Request request = {purpose, url, NULL, data, bytes};
    Reply received = {0};
    bool is_ready = add_header(&request, strdup("Expect:"));
    for (size_t i = 0; is_ready && i < json_array_size(headers); i++) {
        const char *line = json_string_value(json_array_get(headers, i));
        if (line && !strpbrk(line, "\r\n"))
            is_ready = add_header(&request, strdup(line));
    }
    /* A signed address covers the content type, so libcurl must not make one up. */
    is_ready = is_ready && add_header(&request, strdup("Content-Type:"));
    ThStatus status =
        is_ready ? perform(http, &request, &received, error) : th_out_of_memory(error);
    curl_slist_free_all(request.headers);
    free(received.text);
    return status;
}
