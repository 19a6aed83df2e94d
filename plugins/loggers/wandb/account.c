#include "account.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <strings.h>

#include "netrc.h"
#include "settings.h"

static const char DEFAULT_ADDRESS[] = "https://api.wandb.ai";
static const char SPACE[] = " \t\r\n";
enum { SHORTEST_KEY = 40 };

/* `*text` stays NULL if the file is absent or empty. */
static ThStatus read_if_there(const char *path, char **text, ThError *error) {
    FILE *file = fopen(path, "re");
    if (!file && (errno == ENOENT || errno == ENOTDIR))
        return TH_OK;
    if (!file)
        return th_refuse(error, "cannot read %s: %s", path, strerror(errno));
    size_t capacity = 0;
    ssize_t length = getdelim(text, &capacity, '\0', file);
    int cause = ferror(file) ? errno : 0;
    fclose(file);
    if (length <= 0) {
        free(*text);
        *text = NULL;
    } else if (!strncmp(*text, "\xEF\xBB\xBF", 3)) {
        memset(*text, ' ', 3);
    }
    return cause ? th_refuse(error, "cannot read %s: %s", path, strerror(cause)) : TH_OK;
}

/* Without the space around it; false if it does not fit. */
static bool copy_trimmed(char *to, size_t capacity, const char *text) {
    text += strspn(text, SPACE);
    size_t length = strlen(text);
    while (length && strchr(SPACE, text[length - 1]))
        length--;
    snprintf(to, capacity, "%.*s", (int)length, text);
    return length < capacity;
}

static const char *home(void) {
    const char *folder = variable("HOME");
    return folder ? folder : "";
}

/* The value of `base_url = ...` in the file that `wandb login --host` writes. */
static const char *saved_address(char *text) {
    for (char *line; (line = strsep(&text, "\n"));) {
        int value_at = 0;
        sscanf(line, " base_url %*1[=:]%n", &value_at);
        if (value_at)
            return line + value_at;
    }
    return NULL;
}

static ThStatus find_address(Account *account, ThError *error) {
    const char *address = variable("WANDB_BASE_URL"), *folder = variable("WANDB_CONFIG_DIR");
    char path[PATH_MAX], *text = NULL;
    snprintf(path, sizeof path, "%s%s/settings", folder ? folder : home(),
             folder ? "" : "/.config/wandb");
    if (!address)
        TH_TRY(read_if_there(path, &text, error));
    const char *saved = saved_address(text);
    snprintf(account->address_source, PATH_MAX, "%s", saved ? path : "WANDB_BASE_URL");
    if (!address)
        address = saved ? saved : DEFAULT_ADDRESS;
    bool fits = copy_trimmed(account->address, sizeof account->address, address);
    free(text);
    for (size_t length = strlen(account->address); length && account->address[length - 1] == '/';)
        account->address[--length] = '\0';
    return fits ? TH_OK
                : th_refuse(error, "the address in %s is too long", account->address_source);
}

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && !strcasecmp(text + strlen(text) - strlen(end), end);
}

/* Gives the host with its port. A bad address is not shown, since it might hold a secret. */
static ThStatus check_address(Account *account, char *machine, ThError *error) {
    const char *address = account->address;
    bool is_secure = !strncasecmp(address, "https://", 8);
    if ((!is_secure && strncasecmp(address, "http://", 7) != 0) || strpbrk(address, "@?# \t\r\n"))
        return th_refuse(error, "the address in %s must look like https://host or http://host:port",
                         account->address_source);
    const char *host = address + (is_secure ? 8 : 7);
    snprintf(machine, LONGEST_ADDRESS, "%.*s", (int)strcspn(host, "/"), host);
    bool is_api = !strncasecmp(host, "api.", 4);
    bool is_hosted = ends_with(machine, ".wandb.ai") || !strcasecmp(machine, "wandb.ai");
    if (is_hosted && !(is_secure && is_api))
        return th_refuse(error, "the address in %s is %s; the hosted service's is %s",
                         account->address_source, address, DEFAULT_ADDRESS);
    snprintf(account->web_address, sizeof account->web_address, "%.*s%s%s", (int)(host - address),
             address, is_api && strncasecmp(host, "api.wandb.", 10) != 0 ? "app." : "",
             is_api ? host + 4 : host);
    return TH_OK;
}

static bool is_key(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '-' || text[length] == '_')
        length++;
    return !text[length] && length >= SHORTEST_KEY;
}

static ThStatus find_key(Account *account, const char *machine, ThError *error) {
    const char *key = variable("WANDB_API_KEY"), *netrc = variable("NETRC");
    char *text = NULL;
    if (key) {
        snprintf(account->key_source, PATH_MAX, "WANDB_API_KEY");
    } else {
        snprintf(account->key_source, PATH_MAX, "%s%s", netrc ? netrc : home(),
                 netrc ? "" : "/.netrc");
        TH_TRY(read_if_there(account->key_source, &text, error));
        key = text ? netrc_password(text, machine) : NULL;
    }
    bool is_found = key != NULL;
    bool fits = is_found && copy_trimmed(account->key, sizeof account->key, key);
    free(text);
    if (!is_found)
        return th_refuse(
            error, "no key for %s: set WANDB_API_KEY, or add \"machine %s password KEY\" to %s",
            account->address, machine, account->key_source);
    if (!fits || !is_key(account->key))
        return th_refuse(error,
                         "what %s holds is no key: one has %d or more letters, digits, - and _; "
                         "copy it from %s/authorize",
                         account->key_source, SHORTEST_KEY, account->web_address);
    return TH_OK;
}

ThStatus account_find(Account *account, ThError *error) {
    char machine[LONGEST_ADDRESS], login[LONGEST_KEY + 8];
    TH_TRY(find_address(account, error));
    TH_TRY(check_address(account, machine, error));
    TH_TRY(find_key(account, machine, error));
    int length = snprintf(login, sizeof login, "api:%s", account->key);
    EVP_EncodeBlock((unsigned char *)account->credentials, (unsigned char *)login, length);
    return TH_OK;
}

static void blot_out(char *text, const char *secret) {
    for (size_t length = strlen(secret); (text = strstr(text, secret)); text += 3) {
        memset(text, '*', 3);
        memmove(text + 3, text + length, strlen(text + length) + 1);
    }
}

void account_censor(const Account *account, char *text) {
    blot_out(text, account->key);
    blot_out(text, account->credentials);
    for (; *text; text++)
        if (iscntrl((unsigned char)*text))
            *text = ' ';
}
