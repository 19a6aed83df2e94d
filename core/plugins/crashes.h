/* When the process crashes, its last message names the plugin that was running. */
#ifndef CORE_PLUGINS_CRASHES_H
#define CORE_PLUGINS_CRASHES_H

#include <stdbool.h>

typedef struct Suspect Suspect;

/* Takes the message, without a line's end. It is called in a signal handler. */
typedef void LastWords(int signal, const char *text);

/* Once, before any thread starts. Does nothing where a sanitizer reports crashes. */
void crashes_catch(LastWords *say);
bool crashes_are_caught(void);

/* Any thread. For a plugin's file before it is loaded; NULL if there is no room for it. */
Suspect *suspect_add(const char *path, bool is_shipped);
/* Once it is loaded. `inside` is any address in it. */
void suspect_identify(Suspect *suspect, const char *kind, const char *name, const void *inside);
/* The innermost plugin on this thread's stack, else the one that it works for, else NULL. */
const Suspect *suspect_of_thread(void);
/* Says whom this thread works for from now on, or NULL, and gives the one before. */
const Suspect *suspect_employ(const Suspect *suspect);

/* Gives this thread a stack for the handler, as its own may be what has run out. */
void crashes_guard_thread(void);

#endif
