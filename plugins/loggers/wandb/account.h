/* Which server, and with which key. Finding them makes no request. */
#ifndef WANDB_ACCOUNT_H
#define WANDB_ACCOUNT_H

#include <limits.h>
#include <trainhost/base.h>

enum { LONGEST_ADDRESS = 512, LONGEST_KEY = 512 };

typedef struct Account {
    char address[LONGEST_ADDRESS + 1];     /* no slash at its end */
    char web_address[LONGEST_ADDRESS + 1]; /* of the pages for people */
    char key[LONGEST_KEY + 1];
    char credentials[2 * LONGEST_KEY];                   /* for Basic authentication */
    char address_source[PATH_MAX], key_source[PATH_MAX]; /* a variable's or a file's name */
} Account;

ThStatus account_find(Account *account, ThError *error);
/* Makes a server's words fit to be shown: one line, and no key in it. */
void account_censor(const Account *account, char *text);

#endif
