/* The handler allocates nothing and takes no lock: a crash may have struck inside either. */
#include "plugins/crashes.h"

#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <trainhost/base.h>
#include <ucontext.h>
#include <unistd.h>

enum { MOST_SUSPECTS = 256, MOST_FRAMES = 256, SPARE_STACK_BYTES = 128 << 10 };

struct Suspect {
    char path[512], title[128];
    bool is_shipped;
    uintptr_t base, start, end; /* of its mapping, which is never undone */
};

static Suspect suspects[MOST_SUSPECTS];
static atomic_int suspect_count;
static _Thread_local const Suspect *employer;

static LastWords *say_last_words;
static pthread_key_t spare_stack;

/* ---- Who is who ---- */

Suspect *suspect_add(const char *path, bool is_shipped) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    int at = 0;
    while (at < suspect_count && strcmp(suspects[at].path, path) != 0)
        at++;
    if (at == suspect_count && at < MOST_SUSPECTS) {
        suspects[at] = (Suspect){.title = "a plugin", .is_shipped = is_shipped};
        snprintf(suspects[at].path, sizeof suspects[at].path, "%s", path);
        suspect_count++;
    }
    pthread_mutex_unlock(&lock);
    return at < MOST_SUSPECTS ? &suspects[at] : NULL;
}

/* Widens the single address that the suspect has to the whole file around it. */
static int widen(struct dl_phdr_info *file, size_t size, void *context) {
    (void)size;
    Suspect *suspect = context;
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
         part++) {
        uintptr_t from = file->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD) {
            start = from < start ? from : start;
            end = from + part->p_memsz; /* they are in order */
        }
    }
    if (suspect->start < start || suspect->start >= end)
        return 0;
    suspect->base = file->dlpi_addr;
    suspect->start = start;
    suspect->end = end;
    return 1;
}

void suspect_identify(Suspect *suspect, const char *kind, const char *name, const void *inside) {
    if (!suspect || suspect->end)
        return;
    snprintf(suspect->title, sizeof suspect->title, "the %s plugin \"%s\"", kind, name);
    suspect->start = (uintptr_t)inside;
    dl_iterate_phdr(widen, suspect);
}

const Suspect *suspect_employ(const Suspect *suspect) {
    const Suspect *before = employer;
    employer = suspect;
    return before;
}

/* `frames` go outwards. `address` gets the one that lies in a plugin, if any does. */
static const Suspect *find_suspect(const uintptr_t *frames, int count, uintptr_t *address) {
    for (int frame = 0; frame < count; frame++)
        for (const Suspect *suspect = suspects; suspect < suspects + suspect_count; suspect++)
            if (frames[frame] >= suspect->start && frames[frame] < suspect->end) {
                *address = frames[frame];
                return suspect;
            }
    return employer;
}

const Suspect *suspect_of_thread(void) {
    uintptr_t frames[MOST_FRAMES], address;
    return find_suspect(frames, backtrace((void **)frames, MOST_FRAMES), &address);
}

/* ---- The message ---- */

static const struct {
    int number;
    const char *text;
} fatal[] = {{SIGSEGV, "SIGSEGV, a bad address or a stack overflow"},
             {SIGBUS, "SIGBUS, a bad address in a mapped file"},
             {SIGFPE, "SIGFPE, a division of integers by zero"},
             {SIGILL, "SIGILL, an illegal instruction"},
             {SIGTRAP, "SIGTRAP, a trap"},
             {SIGABRT, "SIGABRT, a failed assertion, a damaged heap or abort()"}};

static void append(ThError *words, const char *text) {
    size_t length = strlen(words->message);
    while (*text && length + 1 < sizeof words->message)
        words->message[length++] = *text++;
}

static void append_hexadecimal(ThError *words, uintptr_t number) {
    char text[2 * sizeof number + 1] = "", *first = text + 2 * sizeof number;
    do
        *--first = "0123456789abcdef"[number % 16];
    while (number /= 16);
    append(words, first);
}

static void append_suspect(ThError *words, const Suspect *suspect) {
    append(words, suspect->title);
    append(words, " (");
    append(words, suspect->path);
    append(words, ")");
}

/* A stack may be too damaged to read, and memory that one spoils may fail in another's hands. */
static void append_strangers(ThError *words, const Suspect *named) {
    const char *before = "; the cause may lie in ";
    for (const Suspect *suspect = suspects; suspect < suspects + suspect_count; suspect++)
        if (!suspect->is_shipped && suspect != named) {
            append(words, before);
            append_suspect(words, suspect);
            before = ", or in ";
        }
}

/* `address` is of the next instruction unless the crash `is_exact`ly there. */
static void describe(ThError *words, int number, const Suspect *suspect, uintptr_t address,
                     bool is_exact) {
    if (suspect)
        append_suspect(words, suspect);
    append(words, suspect ? " crashed: " : "the host crashed, with no plugin on the stack: ");
    for (int64_t i = 0; i < TH_COUNT(fatal); i++)
        append(words, fatal[i].number == number ? fatal[i].text : "");
    if (suspect && address) {
        append(words, "; for the line, run `addr2line -fie ");
        append(words, suspect->path);
        append(words, " 0x");
        append_hexadecimal(words, address - suspect->base - !is_exact);
        append(words, "`");
    }
    if (!suspect || suspect->is_shipped)
        append_strangers(words, suspect);
}

/* ---- The handler ---- */

/* The instruction; and after a call of a bad pointer, which cannot be unwound, its caller. */
static void read_registers(const siginfo_t *info, const ucontext_t *context, uintptr_t *frames) {
#if defined(__x86_64__)
    const uintptr_t *top;
    memcpy(&top, &context->uc_mcontext.gregs[REG_RSP], sizeof top);
    frames[0] = (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
    if (info->si_signo == SIGSEGV && frames[0] == (uintptr_t)info->si_addr)
        frames[1] = *top;
#elif defined(__aarch64__)
    frames[0] = context->uc_mcontext.pc;
    if (info->si_signo == SIGSEGV && frames[0] == (uintptr_t)info->si_addr)
        frames[1] = context->uc_mcontext.regs[30];
#else
    (void)info, (void)context, (void)frames;
#endif
}

static void die(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

/* Reading a damaged stack may fault, which leads here again: what was read by then is used. */
static void on_crash(int number, siginfo_t *info, void *context) {
    static atomic_flag is_taken = ATOMIC_FLAG_INIT;
    static _Thread_local volatile sig_atomic_t entries;
    static uintptr_t frames[2 + MOST_FRAMES];
    static int first_number;
    static ThError words;
    if (info->si_code <= 0 && info->si_pid != getpid()) /* someone sent it */
        die(number);
    if (++entries == 1) {
        while (atomic_flag_test_and_set(&is_taken))
            pause();
        first_number = number;
        read_registers(info, context, frames);
        backtrace((void **)frames + 2, MOST_FRAMES);
    }
    if (entries <= 2) {
        uintptr_t address = 0;
        const Suspect *suspect = find_suspect(frames, TH_COUNT(frames), &address);
        describe(&words, first_number, suspect, address, address == frames[0]);
        say_last_words(first_number, words.message);
    }
    die(first_number);
}

static void drop_spare_stack(void *memory) {
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    munmap(memory, SPARE_STACK_BYTES);
}

void crashes_guard_thread(void) {
    void *memory = mmap(NULL, SPARE_STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED)
        return;
    pthread_setspecific(spare_stack, memory);
    sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = SPARE_STACK_BYTES}, NULL);
}

void crashes_catch(LastWords *say) {
    struct sigaction catching = {.sa_sigaction = on_crash,
                                 .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER},
                     before;
    sigaction(SIGSEGV, NULL, &before);
    if (before.sa_handler != SIG_DFL || pthread_key_create(&spare_stack, drop_spare_stack) != 0)
        return;
    suspect_of_thread(); /* the first backtrace loads a library, which a handler must not */
    say_last_words = say;
    crashes_guard_thread();
    for (int64_t i = 0; i < TH_COUNT(fatal); i++)
        sigaction(fatal[i].number, &catching, NULL);
}

bool crashes_are_caught(void) {
    return say_last_words != NULL;
}
