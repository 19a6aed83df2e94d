/* What a channel's label and unit say about it. */
#ifndef EEG_ELECTRODES_H
#define EEG_ELECTRODES_H

#include <trainhost/base.h>

/* One number for "EEG T3-REF", "T7.." and "t7". */
uint64_t electrode_named(const char *label);
/* Whether it is a site of the 10-20 system or its refinements. */
bool names_site(const char *label);
/* Whether it is one, or says "EEG". */
bool names_electrode(const char *label);
/* Whether it tells of a heart, an eye, a trigger, a clock and so on. */
bool names_other_signal(const char *label);
/* 1000 for "mV"; 0 for what is not a voltage. */
double unit_microvolts(const char *unit);

#endif
