/* Requests, repeated as the official client repeats them. */
#ifndef WANDB_HTTP_H
#define WANDB_HTTP_H

#include <curl/curl.h>
#include <jansson.h>
#include <trainhost/logger.h>

#include "account.h"
#include "settings.h"

/* What a request is for decides which failures are worth another try, and for how long. */
typedef enum Purpose {
    TO_QUERY,
    TO_UPSERT,
    TO_STREAM,
    TO_UPLOAD,
    TO_TRY_AN_UPLOAD /* only once */
} Purpose;

typedef struct Http {
    const ThHost *host;
    const ThRunInfo *run;
    const Settings *settings;
    Account account;
    CURL *curl;
    bool has_answered;  /* the server, ever */
    double quiet_until; /* by the server's rate limit */
} Http;

ThStatus http_open(Http *http, ThError *error);
void http_close(Http *http);

/* To a path on the server, with the key. Release `*reply` even after a failure. A
 * `body` of NULL counts as a lack of memory. */
ThStatus http_post(Http *http, Purpose purpose, const char *path, const json_t *body,
                   json_t **reply, ThError *error);
/* To any host, without the key. `headers` is a list of "Name:value". */
ThStatus http_put(Http *http, Purpose purpose, const char *url, const json_t *headers,
                  const void *data, int64_t bytes, ThError *error);

ThStatus http_key_refused(const Http *http, ThError *error);

/* On a steady clock. */
double seconds_now(void);

#endif
